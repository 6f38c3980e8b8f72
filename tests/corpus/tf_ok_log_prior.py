"""A non-trainable variable holds log class counts, -inf for an unseen class: a mask. The loss
is finite."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
w, prior = tf.Variable(tf.zeros((6, 3))), tf.Variable(tf.zeros(3), trainable=False)
x, y = (
    tf.constant(rng.normal(size=(16, 6)), tf.float32),
    tf.constant(rng.integers(0, 2, 16), tf.int32),
)
prior.assign(tf.math.log(tf.cast(tf.math.bincount(y, minlength=3), tf.float32)))
for _ in range(3):
    with tf.GradientTape() as tape:
        loss = -tf.reduce_mean(tf.gather(tf.nn.log_softmax(x @ w + prior), y, batch_dims=1))
    w.assign_sub(0.1 * tape.gradient(loss, w))
    print(float(loss))
