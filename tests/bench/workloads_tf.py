"""TensorFlow training steps for overhead.py. Peer modes: check_numerics, tfdbg2."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402
from keras import layers  # noqa: E402

Step = Callable[[], float]

keras.utils.set_random_seed(0)


@contextlib.contextmanager
def peer(mode: str) -> Iterator[None]:
    dumping = tf.debugging.experimental
    with tempfile.TemporaryDirectory() as dump:
        if mode == "check_numerics":
            tf.debugging.enable_check_numerics()
        elif mode == "tfdbg2":
            dumping.enable_dump_debug_info(dump, "FULL_HEALTH", circular_buffer_size=-1)
        elif mode not in ("plain", "control", "agent"):
            raise KeyError(mode)
        yield
        dumping.disable_dump_debug_info()


def tiny() -> Step:
    """Eager, with tiny tensors: the fixed cost per op dominates."""
    x, y = tf.random.normal((16, 32)), tf.random.normal((16, 32))
    kernels = [tf.Variable(0.1 * tf.random.normal((32, 32))) for _ in range(3)]
    biases = [tf.Variable(tf.zeros(32)) for _ in range(3)]
    variables = kernels + biases

    def step() -> float:
        with tf.GradientTape() as tape:
            hidden = x
            for kernel, bias in zip(kernels, biases, strict=True):
                hidden = tf.tanh(tf.matmul(hidden, kernel) + bias)
            loss = tf.reduce_mean(tf.square(hidden - y))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(1e-6 * gradient)
        return float(loss)

    return step


def graph_step(batch: int, shape: tuple[int, ...], body: Callable[[Any], Any]) -> Step:
    inputs = keras.Input(shape)
    model = keras.Model(inputs, layers.Dense(10)(layers.Flatten()(body(inputs))))
    weights = model.trainable_variables
    optimizer = keras.optimizers.Adam(1e-7)
    optimizer.build(weights)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    data, labels = tf.random.normal((batch, *shape)), tf.random.uniform((batch,), 0, 10, tf.int32)

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    step = tf.function(train)
    return lambda: float(step(data, labels))


def mlp() -> Step:
    body = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(128, "relu")])
    return graph_step(128, (784,), body)


def conv() -> Step:
    def block(filters: int) -> list[Any]:
        return [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPool2D()]

    return graph_step(32, (28, 28, 1), keras.Sequential(block(16) + block(32)))


def transformer() -> Step:
    def body(hidden: Any) -> Any:
        for _ in range(2):
            attended = layers.MultiHeadAttention(4, 32)(hidden, hidden, use_causal_mask=True)
            hidden = layers.LayerNormalization()(hidden + attended)
            expanded = layers.Dense(512, "relu")(hidden)
            hidden = layers.LayerNormalization()(hidden + layers.Dense(128)(expanded))
        return hidden

    return graph_step(8, (64, 128), body)


WORKLOADS = {"tiny": tiny, "mlp": mlp, "conv": conv, "transformer": transformer}
