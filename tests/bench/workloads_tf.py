"""TensorFlow training steps for overhead.py. Peer modes: check_numerics, tfdbg2.

NAME-compiled compiles the whole step with XLA. NAME-mask also returns a mask from that, and
NAME-scaled trains under a loss scaler.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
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


def graph_step(batch: int, shape: tuple[int, ...], body: Callable[[Any], Any], way: str) -> Step:
    inputs = keras.Input(shape)
    model = keras.Model(inputs, layers.Dense(10)(layers.Flatten()(body(inputs))))
    weights = model.trainable_variables
    optimizer = keras.optimizers.Adam(1e-7)
    if way == "scaled":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(weights)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    data, labels = tf.random.normal((batch, *shape)), tf.random.uniform((batch,), 0, 10, tf.int32)

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = loss_of(y, logits)
            scaled = optimizer.scale_loss(loss)
        optimizer.apply(tape.gradient(scaled, weights), weights)
        return loss, tf.where(logits > 0, 0.0, -float("inf")) if way == "mask" else None

    step = tf.function(train, jit_compile=way != "graph")
    return lambda: float(step(data, labels)[0])


def mlp(way: str) -> Step:
    body = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(128, "relu")])
    return graph_step(128, (784,), body, way)


def conv(way: str) -> Step:
    def block(filters: int) -> list[Any]:
        return [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPool2D()]

    return graph_step(32, (28, 28, 1), keras.Sequential(block(16) + block(32)), way)


def transformer(way: str) -> Step:
    def body(hidden: Any) -> Any:
        for _ in range(2):
            attended = layers.MultiHeadAttention(4, 32)(hidden, hidden, use_causal_mask=True)
            hidden = layers.LayerNormalization()(hidden + attended)
            expanded = layers.Dense(512, "relu")(hidden)
            hidden = layers.LayerNormalization()(hidden + layers.Dense(128)(expanded))
        return hidden

    return graph_step(8, (64, 128), body, way)


WORKLOADS: dict[str, Callable[[], Step]] = {"tiny": tiny} | {
    build.__name__ + ("" if way == "graph" else f"-{way}"): partial(build, way)
    for build in (mlp, conv, transformer)
    for way in ("graph", "compiled", "mask", "scaled")
}
