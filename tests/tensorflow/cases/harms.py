"""Harm other than a bad training loss. A case that expects nothing comes close, and does none."""

import contextlib

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal
from keras import layers

BLANK = np.zeros((2, 4), "float32")


@case(op="RealDiv", reached="output", outcome="clean")
def model_is_called():
    scaled = layers.Lambda(lambda v: v / tf.reduce_max(v))  # origin
    keras.Sequential([scaled, layers.Dense(2)])(BLANK).numpy()


@case(op="RealDiv", reached="output")
def class_is_decided():
    scaled = layers.Lambda(lambda v: v / tf.reduce_max(v))  # origin
    tf.argmax(keras.Sequential([scaled, layers.Dense(2)])(BLANK), -1)


@case(reached="output")
def compiled_model_predicts():
    normalise = layers.Lambda(lambda v: v / tf.reduce_max(v))  # origin
    model = keras.Sequential([layers.Dense(2), normalise])
    model.compile(jit_compile=True)
    model.predict(BLANK, verbose=0)


@case(op="RealDiv", reached="output", guessed=True)
def saved_model_is_served():
    class Scorer(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec((None, 4))])
        def __call__(self, x):
            y = x @ self.weights
            return y / tf.reduce_sum(y)  # origin

    scorer = Scorer()
    scorer.weights = tf.Variable(tf.ones((4, 2)))
    tf.saved_model.save(scorer, "scorer")
    tf.saved_model.load("scorer")(BLANK).numpy()


@case(op="Log", reached="loss", outcome="clean")
def validation_loss_is_read():
    guess = tf.math.log(floats(-1, 1))  # origin
    float(keras.losses.MeanSquaredError()(floats(1, 1), guess))


@case(op="Log", reached="error")
def check_numerics_refuses():
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        tf.debugging.check_numerics(tf.math.log(floats(-1)), "bad")  # origin


@case(op="Log", reached="state", reached_name="a checkpoint", outcome="poisoned")
def checkpoint_is_saved():
    weights = tf.Variable(tf.math.log(floats(-1)))  # origin
    tf.train.Checkpoint(weights=weights).save("checkpoint")


@case(op="Log", reached="state", reached_name="a checkpoint")
def keras_weights_are_saved():
    start = tf.math.log(-tf.ones((4, 2)))  # origin
    dense = layers.Dense(2, kernel_initializer=lambda shape, dtype: start)
    keras.Sequential([keras.Input((4,)), dense]).save_weights("bad.weights.h5")


def train(loss_of, steps):
    weights = tf.Variable(floats(1, 2))
    for step in range(steps):
        with tf.GradientTape() as tape:
            loss = loss_of(weights, step)
        gradient = tape.gradient(loss, weights)
        if tf.reduce_all(tf.math.is_finite(gradient)):
            weights.assign_sub(0.01 * gradient)


@case(forward_op="Sqrt", reached="stall", outcome="skipped")
def guard_drops_every_gradient():
    train(lambda w, step: tf.reduce_sum(tf.sqrt(w * float(step < 2))), 30)  # origin


@case(op="Sqrt", reached="loss", outcome="skipped")
def guard_drops_one_step():
    train(lambda w, step: tf.reduce_sum(tf.sqrt(w - 9.0 * (step == 2))), 5)  # origin


@case(op="Log", outcome="poisoned", poisoned_step=0)
def fit_poisons():
    model = keras.Sequential([layers.Dense(1)])
    model.compile("sgd", lambda _, y: y * tf.math.log(y - 99))  # origin
    model.fit(normal(8, 4), normal(8, 1), verbose=0)


@case()
def jacobian_of_masked_logits_in_training():
    weights = tf.Variable(tf.ones((3, 3)))
    for _ in range(2):
        with tf.GradientTape(persistent=True) as tape:
            logits = tf.where([True, True, False], tf.ones((1, 3)) @ weights, -np.inf)
        for vectorised in True, False:
            jacobian = tape.jacobian(logits, weights, experimental_use_pfor=vectorised)
        weights.assign_sub(0.1 * jacobian[0, 0])


@case()
def log_probabilities_are_a_target_and_nothing_is_trained():
    x = floats(1, 2)
    with tf.GradientTape() as tape:
        tape.watch(x)
        scores = x + tf.math.log(floats(1, 0))
    tape.gradient(scores, x)


@case()
def mask_is_kept_in_a_variable_and_saved():
    mask = tf.Variable(tf.zeros(3), trainable=False)
    mask.assign(tf.where([True, True, False], 0.0, -np.inf))
    mask.assign(tf.math.log(floats(1, 0, 0)))
    tf.train.Checkpoint(mask=mask).save("mask")


@case()
def nan_in_a_variable_is_cleaned_by_the_next_ops():
    weights = tf.Variable(floats(0, 2))
    weights.assign(weights / weights)
    weights.assign(tf.where(tf.math.is_nan(weights), tf.zeros_like(weights), weights))


@case()
def own_loss_scale_is_no_power_of_two():
    weights, scale = tf.Variable(tf.ones(2, tf.float16)), 50000.0
    for _ in range(6):
        with tf.GradientTape() as tape:
            scaled = tf.reduce_sum(weights * weights) * scale
        gradient = tape.gradient(scaled, weights)
        if tf.reduce_all(tf.math.is_finite(gradient)):
            weights.assign_sub(0.01 * gradient / scale)
        else:
            scale /= 3


@case()
def metric_is_zero_over_zero_and_is_saved():
    def precision(_, y):
        hits = tf.reduce_sum(y * 0)
        return hits / hits

    model = keras.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse", metrics=[precision])
    model.fit(normal(8, 4), normal(8, 1), verbose=0, validation_split=0.5)
    model.evaluate(normal(8, 4), normal(8, 1), verbose=0)
    model.save("measured.keras")


main()
