"""Faults under XLA, which are blamed on a call unless TFC_UNFUSE is set. The marks are
model-labelled.
"""

import os

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal


def descend(loss_of, weights):
    with tf.GradientTape() as tape:
        loss = loss_of()
    weights.assign_sub(0.01 * tape.gradient(loss, weights))
    return loss


@case(step=1)
def compiled_step():
    w = tf.Variable([1.0, 1.0])

    @tf.function(jit_compile=True)
    def step(x):
        return descend(lambda: tf.reduce_sum(w * tf.math.log(x)), w)  # origin

    for x in floats(1, 2), floats(-1, 2), floats(1, 2):
        step(x)  # call


@case(reached="loss")
def loss_that_leaves_the_gradient_finite():
    w = tf.Variable([1.0, 1.0])

    @tf.function(jit_compile=True)
    def step(x):
        return descend(lambda: tf.reduce_sum(w + tf.math.log(x)), w)  # origin

    step(floats(-1, 2))  # call


@case()
def compiled_callee():
    w = tf.Variable([1.0, 1.0])

    @tf.function(jit_compile=True)
    def inner(x):
        for _ in tf.range(2):
            x = tf.math.log(x)  # origin
        return x

    @tf.function
    def step(x):
        logarithm = inner(x)  # call
        return descend(lambda: tf.reduce_sum(w * logarithm), w)

    step(floats(0.5, 2))


@case(step=2)
def keras_with_jit_compile():
    class Logarithm(keras.layers.Layer):
        def call(self, x):
            return tf.math.log(x)  # origin

    x = np.abs(normal(32, 3))
    x[20] = -1
    model = keras.Sequential([keras.Input((3,)), Logarithm(), keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=True)
    model.fit(x, x[:, :1], batch_size=8, shuffle=False, verbose=0)  # call


@case()
def automatic_clusters():
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    w = tf.Variable(normal(3, 3))

    @tf.function
    def step(x):
        return descend(lambda: tf.reduce_sum(tf.tanh(tf.math.log(x) @ w + 1) * x), w)  # origin

    for sign in 1, 1, 1, 1, -1:
        step(sign * tf.ones((2, 3)))  # call


main()
