"""What the agent must leave as it is, and how it stops a program."""

import _thread
import hashlib
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager.context import context
from tensorflow.python.ops import gradients_util


def stopped_twice(step, w):
    for x in floats(1, 2), floats(0, 2), floats(0, 2), floats(1, 2):
        try:
            step(x)
            print("ran")
        except tf.errors.InvalidArgumentError as error:
            print("stopped" if "born in" in error.message else error)
    assert np.isfinite(w.numpy()).all()


def trainer(loss_of):
    w = tf.Variable([1.0, 1.0])

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(loss_of(w * x))
        w.assign_sub(0.01 * tape.gradient(loss, w))
        return loss

    return step, w


@case()
def stop_at_an_eager_loss():
    stopped_twice(*trainer(tf.math.log))


@case()
def stop_before_an_eager_update():
    stopped_twice(*trainer(tf.sqrt))


@case()
def stop_in_a_function():
    step, w = trainer(tf.sqrt)
    stopped_twice(tf.function(step), w)


@case()
def saved_model():
    @tf.function(jit_compile=True)
    def inner(x):
        return tf.math.log(x)

    module = tf.Module()
    module.f = tf.function(lambda x: inner(x) + 1, input_signature=[tf.TensorSpec([1])])
    module.f(floats(2))
    tf.saved_model.save(module, "model")
    saved = SavedModel()
    saved.ParseFromString(Path("model/saved_model.pb").read_bytes())
    assert "_XlaMustCompile" in str(saved)
    print(hashlib.sha256(saved.SerializeToString(deterministic=True)).hexdigest())


def call_with_ctrl_c_pending(function, *arguments):
    """No bytecode runs between the two calls, so the first to run any gets the exception."""
    try:
        list(
            map(partial.__call__, [partial(_thread.interrupt_main), partial(function, *arguments)])
        )
        time.sleep(0)
    except KeyboardInterrupt:
        print("interrupted")


@case()
def ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    x = floats(-1)
    with tf.GradientTape():
        call_with_ctrl_c_pending(pywrap_tfe.TFE_Py_FastPathExecute, context(), "Log", None, x)
    call_with_ctrl_c_pending(keras.name_scope("scope").__enter__)
    with tf.Graph().as_default() as graph, graph._c_graph.get() as c_graph:
        description = pywrap_tf_session.TF_NewOperation(c_graph, "NoOp", "node")
        call_with_ctrl_c_pending(pywrap_tf_session.TF_FinishOperation, description)
        y = tf.constant(1.0)
        call_with_ctrl_c_pending(gradients_util._GradientsHelper, y, y)


@case()
def threads_that_share_a_variable():
    shared = tf.Variable(tf.zeros(50_000), shape=[None])

    def work(size):
        for _ in range(150):
            shared.assign(tf.ones(size))
            shared.scatter_add(tf.IndexedSlices([1.0], [0]))
            tf.py_function(tf.math.log, [-shared.sparse_read([1])], tf.float32)

    threads = [threading.Thread(target=work, args=[50_000 * n]) for n in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@case()
def failing_kernels():
    w, size = tf.Variable([1.0, 1.0]), tf.Variable([3])
    with tf.Graph().as_default():
        unset = tf.Variable(1.0)
        session_run = tf.compat.v1.Session().run
        update = unset.assign_add(1.0)
    attempts = [
        lambda: tf.matmul(tf.ones((2, 3)), tf.ones((2, 3))),
        lambda: tf.Variable([1.0]).assign_add([1.0, 2.0]),
        lambda: next(iter(tf.data.Dataset.range(0))),
        lambda: session_run(update),
        lambda: tf.function(lambda: w.assign_add(tf.ones(size)), jit_compile=True)(),
    ]
    for attempt in attempts:
        try:
            attempt()
        except Exception as error:
            print(type(error).__name__)


@case()
def variables_are_freed():
    def resident_megabytes():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        )

    tf.Variable(tf.ones(10_000_000))
    before = resident_megabytes()
    for _ in range(10):
        tf.Variable(tf.ones(10_000_000)).assign_add(tf.ones(10_000_000))
    assert resident_megabytes() - before < 200


@case(steps=3)
def calls_that_train_nothing():
    w = tf.Variable([1.0])
    infer = tf.function(lambda x: w * x)
    for _ in range(3):
        infer(floats(1))


@case(steps=4)
def fit_between_predictions():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
    model.compile("sgd", "mse")
    x = normal(16, 3)
    model.predict(x, verbose=0)
    model.fit(x, x, batch_size=8, epochs=2, validation_data=(x, x), verbose=0)
    model.evaluate(x, x, verbose=0)


@case(steps=6)
def session_runs_that_train():
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        loss = tf.square(v1.Variable(1.0))
        train = v1.train.GradientDescentOptimizer(0.1).minimize(loss)
        session.run(v1.global_variables_initializer())
        for _ in range(2):
            session.run(loss)
            session.run(train)
        session._make_callable_from_options(CallableOptions(target=[train.name]))()


@case()
def trace_scopes():
    floats(1)
    with tf.profiler.experimental.Trace("my phase", step_num=1):
        pass


@case()
def value_that_escapes():
    tf.math.log(floats(-1))
    print(tf.function(tf.sqrt)(floats(-1)).numpy())


@case()
def other_device():
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"
    with tf.device("/device:XLA_CPU:0"):
        print(tf.sqrt(floats(4)).numpy(), tf.exp(floats(0)).numpy())


main()
