"""Faults that spoil a loss or a weight, for the default mode. The marks are model-labelled."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from driver import case, floats, main, normal
from keras import layers


def descend(loss_of, weights, *arguments):
    with tf.GradientTape() as tape:
        loss = loss_of(*arguments)
    weights.assign_sub(0.01 * tape.gradient(loss, weights))
    return loss


def positive_batches(bad_step):
    for step in range(5):
        yield floats(0 if step == bad_step else 2, 1)


def regression(*middle, loss="mse", optimizer="sgd", **settings):
    model = keras.Sequential([keras.Input((3,)), *middle, layers.Dense(1)], name="net")
    model.compile(optimizer, loss, **settings)
    return model


def rows_with(value, row):
    x = np.abs(normal(32, 3)) + 1
    x[row, 2] = value
    return x


TARGETS = np.ones((32, 1), "float32")
IN_ORDER = dict(batch_size=8, shuffle=False, verbose=0)


@case(op="Log", step=3, reached="loss")
def eager_loop():
    w = tf.Variable([1.0, 1.0])
    for x in positive_batches(3):
        descend(lambda x: tf.reduce_sum(w * tf.math.log(x)), w, x)  # origin


@case(op="Log", step=2, reached="loss")
def loss_that_leaves_the_gradient_finite():
    w = tf.Variable([1.0, 1.0])

    def loss_of(x):
        penalty = tf.math.log(x[0])  # origin
        return tf.identity(1.0 * (tf.reduce_sum(w * x) + penalty))

    step = tf.function(lambda x: descend(loss_of, w, x))
    for x in positive_batches(2):
        step(x)


@case(op="Log", step=2, reached="loss")
def loss_that_a_callee_returns():
    w = tf.Variable([1.0, 1.0])

    @tf.function
    def loss_of(x):
        return tf.reduce_sum(w * x + tf.math.log(x))  # origin

    step = tf.function(lambda x: descend(loss_of, w, x))
    for x in positive_batches(2):
        step(x)


@case(op="Log", step=3)
def eager_tape_around_a_function():
    w = tf.Variable([1.0, 1.0])
    loss_of = tf.function(lambda x: tf.reduce_sum(w * tf.math.log(x)))  # origin
    optimizer = keras.optimizers.Adam()
    for x in positive_batches(3):
        with tf.GradientTape() as tape:
            loss = loss_of(x)
        optimizer.apply([tape.gradient(loss, w)], [w])


@case(forward_op="Log", step=1, reached="state")
def gradient_of_a_discarded_branch():
    w = tf.Variable([1.0, 1.0])

    def loss_of(x):
        logarithm = tf.math.log(w * x)  # origin
        return tf.reduce_sum(tf.where(x > 0, logarithm, 0))

    for x in positive_batches(1):
        descend(loss_of, w, x)


@case(op="Softmax")
def row_that_is_all_masked():
    w = tf.Variable(normal(3, 3))

    def loss_of():
        mask = tf.where(np.tril(np.ones((3, 3), bool), -1), 0.0, -np.inf)
        weights = tf.nn.softmax(w + mask)  # origin
        return tf.reduce_sum(weights * w)

    tf.function(lambda: descend(loss_of, w))()


@case(op="Log")
def through_a_tensor_list():
    w = tf.Variable([1.0, 1.0])

    def loss_of(x):
        results = tf.TensorArray(tf.float32, size=3)
        for i in tf.range(3):
            logarithm = tf.math.log(x + tf.cast(i, tf.float32))  # origin
            results = results.write(i, logarithm)
        return tf.reduce_sum(w * results.stack())

    tf.function(lambda x: descend(loss_of, w, x))(floats(0, 1))


@case(op="RealDiv", phase="input")
def through_a_pipeline():
    def normalise(x, y):
        return x / x[2], y  # origin

    dataset = tf.data.Dataset.from_tensor_slices((rows_with(0, 20), TARGETS))
    dataset = dataset.map(normalise, num_parallel_calls=2).shuffle(8).batch(8).prefetch(2)
    regression().fit(dataset, epochs=2, shuffle=False, verbose=0)


@case(op="Log", phase="input")
def through_interleaved_and_zipped_pipelines():
    def expand(x):
        return tf.data.Dataset.from_tensors(x).map(lambda row: tf.math.log(row))  # origin

    features = tf.data.Dataset.from_tensor_slices(rows_with(-1, 20)).interleave(expand)
    targets = tf.data.Dataset.from_tensor_slices(TARGETS)
    regression().fit(tf.data.Dataset.zip(features, targets).batch(8), shuffle=False, verbose=0)


@case(phase="input", step=2, index=[4, 2])
def array_given_to_fit():
    regression().fit(rows_with(np.nan, 20), TARGETS, **IN_ORDER)  # origin


@case(op="IteratorGetNext", phase="input", step=2, index=[4, 2])
def element_of_a_dataset():
    w = tf.Variable(tf.ones(3))
    dataset = tf.data.Dataset.from_tensor_slices(rows_with(np.nan, 20)).batch(8)
    for x in dataset:  # origin
        descend(lambda x: tf.reduce_sum(w * x), w, x)


@case(phase="input", step=1, index=[3, 2])
def batch_from_a_generator():
    x = rows_with(np.inf, 11)
    batches = ((x[start : start + 8], TARGETS[:8]) for start in range(0, 32, 8))
    regression().fit(batches, shuffle=False, verbose=0)  # origin


@case(phase="input", step=1, index=[3, 2], reached="state")
def value_fed_to_a_session_with_reference_variables():
    v1.disable_eager_execution()
    x = v1.placeholder(tf.float32, [None, 3])
    w = v1.Variable(tf.ones(3), use_resource=False)
    train = v1.train.AdamOptimizer().minimize(tf.reduce_sum(tf.tanh(x * w)))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        for batch in np.split(rows_with(np.inf, 11), 4):
            session.run(train, {x: batch})  # origin


@case(op="Log")
def session_loop_with_a_tensor_array():
    v1.disable_eager_execution()
    v1.disable_control_flow_v2()
    x = v1.placeholder(tf.float32, [3])
    w = v1.Variable(tf.ones(3))
    logarithms = tf.map_fn(lambda item: tf.math.log(item), x)  # origin
    train = v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(w * logarithms))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        session.run(train, {x: [1, -1, 1]})


@case(name="net/norm", reached="state", step=1)
def running_statistics():
    norm = layers.BatchNormalization(name="norm")  # origin
    regression(norm).fit(rows_with(1e25, 11), TARGETS, **IN_ORDER)


@case(op="Log", reached="loss")
def validation_loss():
    def loss(truth, prediction):
        return tf.square(tf.math.log(truth) - prediction)  # origin

    x = rows_with(1, 0)
    regression(loss=loss).fit(x, TARGETS, validation_data=(x, -TARGETS), **IN_ORDER)


@case(op="Exp", step=2, name="net/rates")
def keras_run_eagerly():
    rates = layers.Dense(4, "exponential", kernel_initializer="ones", name="rates")  # origin
    model = regression(rates, optimizer=keras.optimizers.SGD(1e-9), run_eagerly=True)
    model.fit(rows_with(500, 20), TARGETS, **IN_ORDER)


@case(name="net/attention.*")
def layer_inside_a_built_in_layer():
    tokens = keras.Input((4, 3))
    attended = layers.MultiHeadAttention(1, 3, name="attention")(tokens, tokens)  # origin
    model = keras.Model(tokens, layers.Dense(1)(attended), name="net")
    model.compile("sgd", "mse")
    model.fit(1e25 * normal(8, 4, 3), normal(8, 4, 1), verbose=0)


@case()
def second_call_of_fit():
    model = regression()
    model.fit(rows_with(1, 0), TARGETS, **IN_ORDER)
    model.fit(rows_with(1, 0), np.full_like(TARGETS, np.nan), **IN_ORDER)  # origin


@case(phase="optimizer", reached="state")
def optimizer_without_epsilon():
    model = regression(optimizer=keras.optimizers.Adam(epsilon=0))
    model.fit(np.zeros((32, 3), "float32"), TARGETS, **IN_ORDER)  # origin


@case(forward_op="Sqrt")
def loss_scale_that_collapses():
    class Root(layers.Layer):
        def call(self, x):
            return tf.sqrt(0 * x)  # origin

    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=4.0)
    model = regression(layers.Dense(2), Root(), optimizer=optimizer)
    model.fit(rows_with(1, 0), TARGETS, **IN_ORDER)


@case(op="Sqrt", reached="state")
def sparse_update():
    table = tf.Variable(tf.ones((8, 2)))
    table.sparse_read([1])
    roots = tf.sqrt(-table[:1])  # origin
    table.scatter_sub(tf.IndexedSlices(roots, [3]))


@case(op="Sqrt", reached="loss")
def variable_whose_first_value_is_bad():
    w = tf.Variable(tf.sqrt(floats(-1, 1)))  # origin
    descend(lambda: tf.reduce_sum(tf.gather(w, [0]) * w), w)


@case(op="RestoreV2", phase="input")
def spoilt_checkpoint():
    path = tf.train.Checkpoint(w=tf.Variable(tf.cast(np.nan, tf.float32) + [0.0])).write("weights")
    tf.train.Checkpoint(w=tf.Variable([1.0])).read(path)  # origin


@case(op="Log")
def two_mirrored_replicas():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

    class Logarithm(layers.Layer):
        def call(self, x):
            return tf.math.log(x)  # origin

    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = regression(Logarithm())
    model.fit(rows_with(-1, 22), TARGETS, **IN_ORDER)


main()
