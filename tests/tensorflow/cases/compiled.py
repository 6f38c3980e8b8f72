"""Faults under XLA. `# call` marks the line that is named when nothing is replayed. The marks are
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


@case(step=70, index=[0, 0])
def rolls_large_state_forward():
    w = tf.Variable(tf.fill((600, 600), 69.5))

    @tf.function(jit_compile=True)
    def step(rate):
        loss = tf.reduce_mean(tf.math.log(w))  # origin
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(w) + loss
        w.assign_sub(rate * tape.gradient(total, w))
        return total

    for _ in range(72):
        step(tf.constant(1.0))  # call


@case(step=9)
def variable_is_written_between_calls():
    w, floor = tf.Variable(tf.ones((600, 600))), tf.Variable(0.0)

    @tf.function(jit_compile=True)
    def step():
        return descend(lambda: tf.reduce_mean(tf.math.log(w - floor)), w)  # origin

    for _ in range(12):
        step()  # call
        floor.assign_add(0.115)


@case()
def rare_random_number():
    w, seeds = tf.Variable(tf.ones((600, 600))), keras.random.SeedGenerator(1)

    def loss():
        least = tf.reduce_min(keras.random.uniform((32,), seed=seeds))
        return tf.reduce_mean(w) * tf.math.log(least - 1e-3)  # origin

    step = tf.function(lambda: descend(loss, w), jit_compile=True)
    for _ in range(200):
        step()  # call


main()
