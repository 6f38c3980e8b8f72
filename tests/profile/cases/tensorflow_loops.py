"""tensorflow_loops.py CASE STEPS: as tests/hosts/loops.c."""

import sys
import time

import numpy as np
import tensorflow as tf

case, steps = sys.argv[1], int(sys.argv[2])
tf.random.set_seed(0)
weight = tf.Variable(tf.random.normal([256, 256], stddev=1 / 16))
batch = np.ones([2048 if case == "compute" else 4, 256], np.float32)


def generate():
    for _ in range(steps):
        time.sleep(0.04)
        yield batch


@tf.function
def train_step(x, growth):
    with tf.GradientTape() as tape:
        for _ in range(8 if case == "compute" else 1):
            x = x @ weight  # compute
        loss = tf.reduce_mean(x)
    weight.assign(growth * weight - 1e-6 * tape.gradient(loss, weight))  # grows
    return tf.cast(x, tf.float16)


if case == "slow_input":
    spec = tf.TensorSpec([4, 256])
    batches = tf.data.Dataset.from_generator(generate, output_signature=spec)  # input
else:
    batches = [tf.constant(batch)] * steps
growths = tf.constant(1.0), tf.constant(1.08 if case == "diverge" else 1.0)
for step, x in enumerate(batches):
    train_step(x, growths[step >= 200])
    if case == "leak" and step == 15:
        tf.ones([2**25, 2**23])  # too much
