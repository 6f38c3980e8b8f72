"""A classifier whose hand-written cross entropy goes NaN. With --fixed it does not."""

import sys

import tensorflow as tf

tf.random.set_seed(0)
images = 40 * tf.random.normal([64, 20])
targets = tf.one_hot(tf.random.uniform([64], maxval=5, dtype=tf.int32), 5)
hidden = tf.Variable(tf.random.normal([20, 32], stddev=0.25), name="hidden")
output = tf.Variable(tf.random.normal([32, 5], stddev=0.25), name="output")


def train_step(batch: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        logits = tf.nn.relu(batch @ hidden) @ output
        if "--fixed" in sys.argv:
            logp = tf.nn.log_softmax(logits)
        else:
            probs = tf.nn.softmax(logits)
            logp = tf.math.log(probs)
        loss = -tf.reduce_sum(targets * logp) / 64
    weights = [hidden, output]
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.05 * gradient)
    return loss


run_step = train_step if "--eager" in sys.argv else tf.function(train_step)
for step in range(12):
    print(f"step {step} loss {float(run_step(images)):.4f}")
