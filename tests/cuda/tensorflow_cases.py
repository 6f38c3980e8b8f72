"""TensorFlow on a GPU, with a fault in an eager op, in a graph and in XLA.

On the null GPU kernels write nothing, so each fault is staged too: the memory that its op will be
given is filled with NaN, and freed.
"""

import numpy as np
import tensorflow as tf

first = tf.config.list_physical_devices("GPU")[0]
tf.config.set_visible_devices(first, "GPU")
limit = tf.config.LogicalDeviceConfiguration(memory_limit=64)
tf.config.set_logical_device_configuration(first, [limit])


def stage(size, copies=1):
    """Returns a variable of -1, and leaves the NaN in the first free blocks of its size."""
    variable = tf.Variable(np.full(size, -1, "float32"))
    _ = [tf.identity(np.full(size, np.nan, "float32")) for _ in range(copies)]
    return variable


@tf.function
def take_root(x):
    x.assign(tf.sqrt(x))  # graph


@tf.function(jit_compile=True)
def root_of(x):
    return tf.sqrt(x)


print(tf.tanh(np.ones(4, "float32")).device)
weight = stage(1)
with tf.GradientTape() as tape:
    loss = tf.math.log(weight)  # eager
tape.gradient(loss, tf.Variable(0.0))
other = stage(1, 4)
compiled_loss = root_of(other)  # compiled
with tf.GradientTape() as tape:
    pass
tape.gradient(compiled_loss, other)
take_root(stage(1000))
