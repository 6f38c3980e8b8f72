"""Illegal actions are masked with -inf harmlessly until an entropy bonus multiplies 0 by -inf."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
kernel = tf.Variable(0.3 * rng.normal(size=(5, 4)).astype("float32"))
legal = tf.constant([True, True, True, False])


@tf.function
def train_step(states, actions, explore):
    with tf.GradientTape() as tape:
        logits = tf.where(legal, states @ kernel, -np.inf)
        logp = tf.nn.log_softmax(logits)
        loss = -tf.reduce_mean(tf.gather(logp, actions, batch_dims=1))
        if explore:
            prob = tf.exp(logp)
            terms = prob * logp  # origin
            loss += 0.01 * tf.reduce_mean(tf.reduce_sum(terms, axis=1))
    kernel.assign_sub(0.2 * tape.gradient(loss, kernel))
    return loss


for step in range(8):
    states = rng.normal(size=(16, 5)).astype("float32")
    loss = train_step(states, states[:, :3].argmax(1), explore=step >= 4)
    print(step, float(loss))
print("final loss:", repr(float(loss)))
