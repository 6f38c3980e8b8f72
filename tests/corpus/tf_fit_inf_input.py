"""A NumPy feature is log(0) = -inf for one row; Keras fit turns it into NaN weights while tanh
hides it in the loss.
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
sales = rng.integers(1, 50, (64, 3)).astype("float32")
sales[41, 1] = 0
x = np.log(sales)  # origin
y = sales[:, :1] / 50
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
model.compile(optimizer="sgd", loss="mse")
log = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda step, logs: print(step, logs["loss"])
)
history = model.fit(x, y, batch_size=8, shuffle=False, verbose=0, callbacks=[log])  # origin
print("final loss:", repr(float(history.history["loss"][-1])))
