"""Attention under tf.function hides the future with -inf; every row keeps at least one key."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
query = tf.Variable(0.3 * rng.normal(size=(4, 4)).astype("float32"))
value = tf.Variable(0.3 * rng.normal(size=(4, 4)).astype("float32"))
visible = np.tril(np.ones((5, 5), bool))


@tf.function
def train_step(x):
    with tf.GradientTape() as tape:
        scores = tf.where(visible, tf.matmul(x @ query, x, transpose_b=True), -np.inf)
        loss = tf.reduce_mean(tf.square(tf.nn.softmax(scores) @ x @ value - x))
    for variable, grad in zip((query, value), tape.gradient(loss, (query, value)), strict=True):
        variable.assign_sub(0.5 * grad)
    return loss


for step in range(10):
    loss = train_step(rng.normal(size=(8, 5, 4)).astype("float32"))
    print(step, float(loss))
print("final loss:", repr(float(loss)))
