"""Findings in the user's own terms: the sample, the checkpoint, the epoch and the line."""

import keras
import numpy as np
import tensorflow as tf
from driver import case, main, normal
from keras import layers


def rows_with(value, row):
    x = np.abs(normal(64, 3)) + 1
    x[row, 2] = value
    return x


def regression(*middle, loss="mse", **settings):
    model = keras.Sequential([keras.Input((3,)), *middle, layers.Dense(1)])
    model.compile("sgd", loss, **settings)
    return model


TARGETS = np.ones((64, 1), "float32")


@case(sample=41, epoch=1)
def row_of_the_array_given_to_fit():
    regression().fit(rows_with(np.nan, 41), TARGETS, batch_size=8, verbose=0)  # origin


@case(op="Sqrt", sample=41)
def row_of_tensor_slices_at_a_birth_in_the_model():
    data = tf.data.Dataset.from_tensor_slices((rows_with(-1, 41), TARGETS)).shuffle(64).batch(8)
    regression(layers.Lambda(lambda x: tf.sqrt(x))).fit(data, verbose=0)  # origin


@case(op="Sqrt", step=5, epoch=1, batch=6)
def several_steps_in_one_call():
    model = regression(layers.Lambda(lambda x: tf.sqrt(x)), steps_per_execution=4)  # origin
    model.fit(rows_with(-1, 41), TARGETS, batch_size=8, shuffle=False, verbose=0)


@case(op="Log")
def symbolic_op():
    x = keras.Input((3,))
    logarithm = keras.ops.log(x)  # origin
    model = keras.Model(x, layers.Dense(1)(logarithm))
    model.compile("sgd", "mse")
    model.fit(rows_with(0, 9), TARGETS, verbose=0)


@case(op="Log")
def built_in_loss():
    loss = keras.losses.Poisson()  # origin
    model = regression(loss=loss)
    model.set_weights([-np.ones((3, 1)), np.zeros(1)])
    model.fit(rows_with(1, 0), TARGETS, verbose=0)


@case(op="Exp")
def layer_of_tf_keras():
    import tf_keras

    activation = tf_keras.layers.Activation("exponential")  # origin
    model = tf_keras.Sequential([activation, tf_keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(rows_with(200, 9), TARGETS, verbose=0)


@case(fault="bad-checkpoint", explanation=r"the checkpoint bad\.weights\.h5 .*kernel.*")
def damaged_checkpoint():
    import h5py

    regression().save_weights("bad.weights.h5")
    with h5py.File("bad.weights.h5", "r+") as file:
        file["layers/dense/vars/0"][1, 0] = np.nan
    model = regression()
    model.load_weights("bad.weights.h5")  # origin
    model.fit(rows_with(1, 0), TARGETS, verbose=0)


main()
