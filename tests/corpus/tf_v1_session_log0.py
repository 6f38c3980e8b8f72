"""A v1 graph with a hand-written cross entropy takes log(0) once a batch arrives unscaled."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
rng = np.random.default_rng(0)
pixels = tf.placeholder(tf.float32, [None, 6])
onehot = tf.placeholder(tf.float32, [None, 3])
kernel = tf.Variable(rng.normal(size=(6, 3)).astype("float32"))
prob = tf.nn.softmax(tf.matmul(pixels, kernel))
logp = tf.log(prob)  # origin
cost = -tf.reduce_mean(tf.reduce_sum(onehot * logp, axis=1))
train = tf.train.GradientDescentOptimizer(0.1).minimize(cost)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(8):
        x = rng.random((16, 6))
        y = np.eye(3)[x[:, :3].argmax(1)]
        loss, _ = sess.run([cost, train], {pixels: x * (255 if step == 4 else 1), onehot: y})
        print(step, float(loss))
print("final loss:", repr(float(loss)))
