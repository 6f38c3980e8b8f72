"""A VAE step compiled by XLA overflows exp(log variance) on an outlier row."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
encoder = tf.Variable(0.3 * rng.normal(size=(6, 4)).astype("float32"))
decoder = tf.Variable(0.3 * rng.normal(size=(2, 6)).astype("float32"))


@tf.function(jit_compile=True)
def train_step(x, noise):
    with tf.GradientTape() as tape:
        mean, log_var = tf.split(x @ encoder, 2, axis=1)
        variance = tf.exp(log_var)  # origin
        z = mean + tf.sqrt(variance + 1e-6) * noise
        kl = 0.5 * tf.reduce_mean(variance + tf.square(mean) - log_var - 1)
        loss = tf.reduce_mean(tf.square(z @ decoder - x)) + kl
    for variable, grad in zip(
        (encoder, decoder), tape.gradient(loss, (encoder, decoder)), strict=True
    ):
        variable.assign_sub(0.05 * tf.clip_by_norm(grad, 1.0))
    return loss


for step in range(8):
    x = rng.normal(size=(16, 6)).astype("float32")
    if step == 4:
        x[:4] *= 500
    loss = train_step(x, rng.normal(size=(16, 2)).astype("float32"))
    print(step, float(loss))
print("final loss:", repr(float(loss)))
