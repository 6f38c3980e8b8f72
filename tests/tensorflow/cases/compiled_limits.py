"""Faults under XLA for which a replay gives no ordinary birth. The marks are model-labelled."""

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal


def train(loss_of, *batches):
    w = tf.Variable(tf.ones((2, 3)))

    @tf.function(jit_compile=True)
    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(loss_of(w, batch))
        w.assign_sub(0.01 * tape.gradient(loss, w))
        return loss

    for batch in batches:
        step(batch)


@case(fault="raises-uncompiled", step=1, note="label value of 3 which is outside the valid range")
def label_out_of_range():
    def loss(w, labels):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, w)  # origin

    train(loss, tf.constant([0, 2]), tf.constant([0, 3]))


@case(op="Sqrt", note=None)
def nan_into_a_check_that_xla_drops():
    def loss(w, x):
        root = tf.sqrt(w * x)  # origin
        return tf.debugging.check_numerics(root, "root")

    train(loss, floats(1), floats(-1))


@case(op="Log", note="drew other random numbers")
def stateful_random_numbers():
    train(lambda w, x: tf.math.log(w * x + tf.random.uniform((2, 3))), floats(-9))  # origin


@case(fault="bad-input")
def bad_data_passes_through():
    batch = tf.constant(np.full((2, 3), np.nan, "float32"))  # origin
    train(lambda w, x: w * x, batch)


@case(fault="sqrt-gradient")
def fault_under_a_loss_scaler():
    keras.mixed_precision.set_global_policy("mixed_float16")

    def loss(_, y):
        return tf.reduce_mean(tf.sqrt(y - tf.stop_gradient(y)))  # origin

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", loss, jit_compile=True)
    model.fit(normal(80, 3), normal(80, 1), batch_size=2, verbose=0)


@case()
def healthy_loss_scaler():
    keras.mixed_precision.set_global_policy("mixed_float16")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=True)
    model.fit(9 * normal(80, 3), normal(80, 1), batch_size=2, verbose=0)


@case()
def healthy_mask():
    mask = tf.function(lambda x: tf.where(x > 0, 0.0, -np.inf), jit_compile=True)
    train(lambda w, m: tf.nn.softmax(w + m) ** 2, mask(floats(1, 0, 1)), mask(floats(1, 1, 0)))


main()
