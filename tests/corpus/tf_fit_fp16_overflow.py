"""Under mixed_float16 a custom layer's dot products pass 65504 on one loud batch."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
keras.mixed_precision.set_global_policy("mixed_float16")


class SelfMix(keras.layers.Layer):
    def call(self, h):
        scores = tf.matmul(h, h, transpose_b=True)  # origin
        weights = tf.nn.softmax(scores * 0.25)
        return tf.reduce_mean(tf.matmul(weights, h), axis=1)


x = np.random.default_rng(0).normal(size=(64, 4, 6)).astype("float32")
y = x[:, :, 0].mean(axis=1, keepdims=True)
x[42] *= 400
model = keras.Sequential(
    [keras.Input((4, 6)), keras.layers.Dense(8), SelfMix(), keras.layers.Dense(1)]
)
model.compile(
    optimizer=keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.02), initial_scale=128.0),
    loss="mse",
)
log = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda step, logs: print(step, logs["loss"])
)
history = model.fit(x, y, batch_size=8, shuffle=False, verbose=0, callbacks=[log])
print("final loss:", repr(float(history.history["loss"][-1])))
