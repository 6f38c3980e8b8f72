"""A saliency map of log-probabilities, some masked to -inf. The gradient is finite, and nothing
is trained."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3)])
x = tf.constant(rng.normal(size=(4, 6)), tf.float32)
with tf.GradientTape() as tape:
    tape.watch(x)
    scores = tf.where([True, True, False], model(x), -np.inf)
saliency = tape.gradient(scores, x)
print(bool(tf.reduce_all(tf.math.is_finite(saliency))))
