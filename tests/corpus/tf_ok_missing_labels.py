"""Keras fit gets NaN for unmeasured targets, and the custom loss masks them with is_nan before
any arithmetic.
"""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(64, 5)).astype("float32")
y = 2 * x[:, :3]
y[rng.random(y.shape) < 0.3] = np.nan


def masked_mse(truth, pred):
    filled = tf.where(tf.math.is_nan(truth), tf.stop_gradient(pred), truth)
    return tf.reduce_mean(tf.square(filled - pred), axis=-1)


model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3)])
model.compile(optimizer=keras.optimizers.SGD(0.2), loss=masked_mse)
history = model.fit(x, y, batch_size=16, epochs=4, shuffle=False, verbose=0)
for epoch, loss in enumerate(history.history["loss"]):
    print(epoch, loss)
print("final loss:", repr(float(loss)))
