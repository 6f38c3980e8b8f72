"""Prints every bit of a run under XLA in which steps are replayed, with no harm done."""

import hashlib

import keras
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(0)
seeds = keras.random.SeedGenerator(1)
hidden = layers.Dense(256), layers.BatchNormalization(), layers.Dropout(0.5)
model = keras.Sequential([keras.Input((256,)), *hidden, layers.Dense(4)])
optimizer = keras.optimizers.Adam()
optimizer.build(model.trainable_variables)


@tf.function(jit_compile=True)
def step(probe):
    with tf.GradientTape() as tape:
        x = keras.random.normal((32, 256), seed=seeds)
        loss = tf.reduce_mean(model(x, training=True) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss, tf.math.log(probe)


for number in range(12):
    print(float(step(tf.constant([3.5 - number % 5]))[0]).hex())
for variable in *model.variables, *optimizer.variables:
    print(hashlib.sha256(variable.numpy().tobytes()).hexdigest())
