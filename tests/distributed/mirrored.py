"""Two TensorFlow workers, of which the second takes the log of 0 at step 3."""

import json
import os

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
is_odd_one = json.loads(os.environ["TF_CONFIG"])["task"]["index"] == 1
with strategy.scope():
    weight = tf.Variable([1.0, 2.0])


def gradient(scale):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.math.log(weight * scale))  # the log
    return tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weight))


@tf.function
def train(scale):
    weight.assign_sub(0.01 * strategy.run(gradient, args=(scale,)))


for step in range(6):
    train(tf.constant(0.0 if is_odd_one and step == 3 else 1.0))
