"""Faults that reach no sink, for TFC_CHECK_NUMERICS=strict. The marks are model-labelled."""

import threading

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal


@case(op="Log", phase="forward", kind="nan")
def eager():
    tf.math.log(floats(-1, 2))  # origin


@case(op="Log")
def function():
    @tf.function
    def f(x):
        shifted = x - 3
        logarithm = tf.math.log(shifted)  # origin
        return logarithm * 2

    f(floats(1, 2))


@case(op="Log")
def functions_with_the_same_node_names():
    @tf.function
    def first(x):
        return tf.math.log(x) + 1  # origin

    @tf.function
    def second(x):
        return tf.math.log(x) + 1

    first.get_concrete_function(floats(1))
    second(floats(1))
    first(floats(-1))


@case(op="Log")
def functions_on_two_threads():
    def healthy():
        for _ in range(20):
            tf.function(lambda x: tf.math.log(x) + 1)(floats(1))

    @tf.function
    def faulty(x):
        return tf.math.log(x) + 1  # origin

    thread = threading.Thread(target=healthy)
    thread.start()
    try:
        for size in range(1, 10):
            faulty(tf.ones(size))
        faulty(-tf.ones(10))
    finally:
        thread.join()


@case(op="Sqrt")
def nested_function():
    @tf.function
    def inner(x):
        return tf.sqrt(x)  # origin

    @tf.function
    def outer(x):
        return inner(tf.sqrt(x) - 5) + 1

    outer(floats(1, 2))


@case(op="Sqrt")
def branch_in_a_loop():
    @tf.function
    def f(x):
        for i in tf.range(4):
            if i > 1:
                x = tf.sqrt(x - 10)  # origin
            else:
                x = tf.sqrt(x + 1)
        return x

    f(floats(1, 2))


@case(op="Log")
def switch_case():
    @tf.function
    def f(index, x):
        def healthy():
            return tf.math.log(-x)

        def faulty():
            return tf.math.log(x)  # origin

        return tf.switch_case(index, [healthy, faulty, healthy])

    f(tf.constant(1), floats(-1))


@case(op="SqrtGrad", forward_op="Sqrt", phase="backward")
def gradient_in_a_function():
    v = tf.Variable([0.0, 1.0])

    @tf.function
    def f():
        with tf.GradientTape() as tape:
            safe = tf.sqrt(v + 1)
            unsafe = tf.sqrt(v)  # origin
            loss = tf.reduce_sum(safe + unsafe)
        return tape.gradient(loss, v)

    f()


@case(op="SqrtGrad", forward_op="Sqrt")
def gradient_of_a_called_function():
    v = tf.Variable([0.0, 1.0])

    @tf.function
    def f():
        root = tf.sqrt(v)  # origin
        return tf.reduce_sum(root)

    with tf.GradientTape() as tape:
        loss = f()
    tape.gradient(loss, v)


@case(op="SqrtGrad", forward_op="Sqrt")
def eager_gradient():
    v = tf.Variable([0.0, 1.0])
    with tf.GradientTape() as tape:
        before = tf.sqrt(v + 1)
        unsafe = tf.sqrt(v)  # origin
        total = before + unsafe + tf.sqrt(v + 2)
    tape.gradient(total, v)


@case(op="SqrtGrad", forward_op="Sqrt")
def gradient_of_a_loop():
    v = tf.Variable([2.0, 5.0])

    @tf.function
    def f():
        with tf.GradientTape() as tape:
            total = tf.zeros(2)
            for i in tf.range(3.0):
                total += tf.sqrt(v - i)  # origin
        return tape.gradient(total, v)

    f()


@case(op="RealDiv", phase="backward")
def custom_gradient():
    @tf.custom_gradient
    def same(x):
        def backward(upstream):
            return upstream / x  # origin

        return tf.identity(x), backward

    v = tf.Variable([0.0, 1.0])
    with tf.GradientTape() as tape:
        result = same(v * 1)
    tape.gradient(result, v)


@case(op="MatMul", guessed=True, note="fused from MatMul .*BiasAdd .*Relu")
def fused_product():
    kernel, bias = tf.Variable(tf.fill((4, 4), 1e30)), tf.Variable(tf.zeros(4))

    @tf.function
    def f(x):
        y = tf.matmul(x, kernel)  # origin
        y = tf.nn.bias_add(y, bias)
        return tf.nn.relu(y)

    f(tf.fill((4, 4), 1e30))


@case(op="Conv2D", note="fused from Conv2D, BiasAdd")
def fused_convolution_in_a_callee():
    kernel, bias = tf.Variable(tf.fill((3, 3, 2, 2), 1e30)), tf.Variable(tf.zeros(2))

    @tf.function
    def inner(x):
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias)  # origin

    tf.function(lambda x: inner(x) + 1)(tf.fill((1, 4, 4, 2), 1e30))


@case(op="Log", note="fused from Tanh .*Log .*Abs")
def chain_of_unary_ops():
    @tf.function
    def f(x):
        y = tf.tanh(x)
        y = tf.math.log(y)  # origin
        y = tf.abs(y)
        return y * x

    f(floats(-1, 1))


@case(op="Log", kind="-inf", note="Log was given 0")
def chain_with_two_hazards():
    @tf.function
    def f(x):
        y = tf.exp(x)
        return tf.math.log(y)  # origin

    f(tf.linspace(0.0, -200.0, 100_000))


@case(op="Log1p")
def rewritten_op():
    @tf.function
    def f(x):
        return tf.math.log(1 + x)  # origin

    f(floats(-3, 1))


@case(op="RealDiv")
def division_by_a_root():
    @tf.function
    def f(x, variance):
        deviation = tf.sqrt(variance)
        return x / deviation  # origin

    f(floats(1, 1), floats(0, 1))


@case(op="Log", note="folded")
def folded_constant():
    @tf.function
    def f(x):
        logarithm = tf.math.log(tf.constant(-1.0))  # origin
        doubled = 2 * logarithm
        return x * doubled

    f(floats(1, 1))


@case()
def division_by_a_constant_zero():
    @tf.function
    def f(x):
        return x / 0.0  # origin

    f(floats(1, 1))


@case(op="AssignSubVariableOp", phase="optimizer")
def variable_update():
    tf.Variable([3e38]).assign_sub([-3e38])  # origin


@case(op="ResourceApplyAdam")
def fused_optimizer():
    slots = [tf.Variable([0.0, 1.0]) for _ in range(3)]
    handles = dict(zip(["var", "m", "v"], [slot.handle for slot in slots], strict=True))
    settings = dict(beta1_power=0.9, beta2_power=0.99, lr=0.1, beta1=0.9, beta2=0.99, epsilon=0.0)

    @tf.function
    def f(gradient):
        tf.raw_ops.ResourceApplyAdam(grad=gradient, **handles, **settings)  # origin

    f(floats(0, 0))


@case(op="Log", phase="input")
def dataset_map():
    def transform(x):
        return tf.math.log(x)  # origin

    dataset = tf.data.Dataset.from_tensor_slices([1.0, -1.0])
    list(dataset.map(transform, num_parallel_calls=2).prefetch(1))


@case(op="Log")
def dataset_map_that_calls_a_function():
    inner = tf.function(lambda x: tf.math.log(x))

    def transform(x):
        return tf.math.log(inner(x))  # origin

    list(tf.data.Dataset.from_tensor_slices([2.0, 0.5]).map(transform))


@case(op="Log")
def op_after_a_compiled_callee():
    inner = tf.function(lambda x: tf.math.log(x), jit_compile=True)

    @tf.function
    def outer(x):
        return tf.math.log(inner(x))  # origin

    outer(floats(0.5))


@case(phase="input")
def numpy_argument():
    tf.function(lambda x: x + 1)(np.array([np.nan], "float32"))  # origin


@case(op="Log")
def python_function_in_a_graph():
    @tf.function
    def f(x):
        def in_python(value):
            return tf.math.log(value)  # origin

        return tf.py_function(in_python, [x], tf.float32)

    f(floats(-1))


@case(op="Log", guessed=True)
def asynchronous_eager_mode():
    tf.config.experimental.set_synchronous_execution(False)
    result = tf.math.log(floats(-1))  # origin
    result.numpy()


@case(op="Sqrt")
def session():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [2])
        root = tf.sqrt(x)  # origin
    with tf.Graph().as_default():
        tf.sqrt(tf.compat.v1.placeholder(tf.float32, [2]))
    tf.compat.v1.Session(graph=graph).run(root, {x: [-1, 1]})


@case(op="SqrtGrad", forward_op="Sqrt")
def session_gradient():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [2])
        root = tf.sqrt(x)  # origin
        tf.compat.v1.Session().run(tf.gradients(root, x), {x: [0, 1]})


@case(op="Acos", guessed=True)
def saved_and_loaded_model():
    @tf.function(input_signature=[tf.TensorSpec([1])])
    def angle(x):
        return tf.math.acos(x)  # origin

    module = tf.Module()
    module.angle = angle
    tf.saved_model.save(module, "saved")
    tf.saved_model.load("saved").angle(floats(3))


@case(op="Sqrt", note="has no source")
def imported_graph():
    traced = tf.function(tf.sqrt).get_concrete_function(tf.TensorSpec([1]))
    with tf.Graph().as_default():
        tf.import_graph_def(traced.graph.as_graph_def(), name="")
        tf.compat.v1.Session().run("Sqrt:0", {"x:0": [-1]})  # origin


@case(op="Reciprocal")
def complex_numbers():
    tf.math.reciprocal(tf.zeros(2, tf.complex64))  # origin


def fit(middle):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), middle], name="net")
    model.compile("adam", "mse")
    model.fit(1e4 * normal(8, 4), np.ones((8, 8), "float32"), verbose=0)


@case(op="Log", name="net/own")
def keras_layer():
    class Logarithm(keras.layers.Layer):
        def call(self, x):
            return tf.math.log(x)  # origin

    fit(Logarithm(name="own"))


@case(op="SqrtGrad", name="net/own")
def keras_layer_gradient():
    class Root(keras.layers.Layer):
        def call(self, x):
            return tf.sqrt(tf.nn.relu(x))  # origin

    fit(Root(name="own"))


@case(op="Exp", name="net/rates")
def keras_built_in_layer():
    layer = keras.layers.Dense(8, "exponential", name="rates")  # origin
    fit(layer)


main()
