"""Trains a model from keras.applications for a few steps, and prints a digest of its weights."""

import hashlib
import sys

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
tf.config.experimental.enable_op_determinism()
model = getattr(keras.applications, sys.argv[1])(weights=None, input_shape=(64, 64, 3), classes=10)
model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
images = np.random.default_rng(0).normal(size=(24, 64, 64, 3)).astype("float32")
print(model.fit(images, np.arange(24) % 10, batch_size=8, verbose=0).history)
print(hashlib.sha256(np.concatenate([np.ravel(w) for w in model.get_weights()])).hexdigest())
