"""Eager training on Euclidean lengths: an all-zero padding row gives a finite loss and a NaN
gradient. The length is written out, since tf.norm guards its root in TensorFlow 2.22.
"""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
kernel = tf.Variable(rng.normal(size=(4, 3)).astype("float32"))
for step in range(8):
    x = rng.normal(size=(8, 4)).astype("float32")
    if step == 4:
        x[-1] = 0
    with tf.GradientTape() as tape:
        offset = tf.matmul(x, kernel) - x[:, :3]
        length = tf.sqrt(tf.reduce_sum(offset * offset, axis=1))  # origin
        loss = tf.reduce_mean(length)
    grad = tape.gradient(loss, kernel)
    kernel.assign_sub(0.1 * grad)
    print(step, float(loss))
print("final loss:", repr(float(loss)))
