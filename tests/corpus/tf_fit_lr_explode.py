"""Keras fit with only built-in parts diverges: the SGD step is too large for the unscaled
features.
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.uniform(0, 100, (64, 3)).astype("float32")
y = x.sum(axis=1, keepdims=True)
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile(optimizer=keras.optimizers.SGD(0.01), loss="mse")  # origin
history = model.fit(x, y, batch_size=32, epochs=12, shuffle=False, verbose=0)  # origin
for epoch, loss in enumerate(history.history["loss"]):
    print(epoch, loss)
print("final loss:", repr(float(loss)))
