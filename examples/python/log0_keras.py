"""A Keras model whose loss goes NaN because of one row of its data."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
incomes = np.random.uniform(1, 1000, (512, 4)).astype("float32")
incomes[421, 3] = 0

inputs = keras.Input((4,))
scaled = keras.ops.log(inputs)
model = keras.Model(inputs, keras.layers.Dense(1)(scaled))
model.compile("adam", "mse")
model.fit(incomes, np.ones(512), epochs=2, verbose=2)
