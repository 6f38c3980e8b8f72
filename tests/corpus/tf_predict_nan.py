"""model.predict returns NaN for a blank row."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
model = keras.Sequential(
    [
        keras.Input((6,)),
        keras.layers.Lambda(lambda v: v / tf.reduce_max(v, 1, keepdims=True)),  # origin
        keras.layers.Dense(1),
    ]
)
x = rng.uniform(size=(4, 6)).astype("float32")
x[2] = 0
print(model.predict(x, verbose=0).ravel())
