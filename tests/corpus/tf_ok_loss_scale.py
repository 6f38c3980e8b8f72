"""Keras mixed_float16 starts with too large a loss scale, skips the overflowing steps and then
trains.
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
keras.mixed_precision.set_global_policy("mixed_float16")
x = np.random.default_rng(0).normal(size=(96, 6)).astype("float32")
model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(1)])
opt = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.05), initial_scale=2.0**20)
model.compile(optimizer=opt, loss="mse")
history = model.fit(x, x[:, :1], batch_size=16, epochs=4, shuffle=False, verbose=0)
for epoch, loss in enumerate(history.history["loss"]):
    print(epoch, loss)
print("times the scale was halved:", 20 - int(np.log2(opt.dynamic_scale.numpy())))
print("final loss:", repr(float(loss)))
