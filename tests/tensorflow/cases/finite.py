"""Runs that fail while staying finite."""

import keras
import numpy as np
import tensorflow as tf
from driver import case, main, normal
from keras import layers


@case(kind="spike", op="RealDiv", step=60, sample=483)
def tiny_divisor():
    x = np.abs(normal(720, 4)) + 1
    x[483, 0] = 1e-6
    ratio = layers.Lambda(lambda x: x / x[:, :1])  # origin
    model = keras.Sequential([keras.Input((4,)), ratio, layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(x, normal(720, 1), batch_size=8, shuffle=False, verbose=0)


@case(kind="frozen", fault="updates-round-away")
def bfloat16_weight():
    weight, x = tf.Variable(tf.ones(64, tf.bfloat16)), tf.cast(normal(64), tf.bfloat16)
    for _ in range(100):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((weight - x) ** 2)
        weight.assign_sub(1e-4 * tape.gradient(loss, weight))  # origin


main()
