"""Losses, models and loops as people write them. A case with no expectations is healthy. The marks
are model-labelled."""

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal
from keras import layers

X, Y = normal(32, 4), normal(32, 4)


def train_through(head, steps=4, wrap=tf.function, optimizer="adam"):
    """`head` gets a [8, 4] output and the step."""
    model = keras.Sequential([keras.Input((4,)), layers.Dense(8, "tanh"), layers.Dense(4)])
    optimizer = keras.optimizers.get(optimizer)

    @wrap
    def step(number):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(head(model(X[:8], training=True), number))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    for number in range(steps):
        float(step(tf.constant(float(number))))


def eagerly(function):
    return function


def fit(*middle, loss="mse", optimizer="adam", y=Y, weights=None, **settings):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(4), *middle])
    model.compile(optimizer, loss, **settings)
    model.fit(X, y, sample_weight=weights, batch_size=8, epochs=2, shuffle=False, verbose=0)


@case(op="RealDiv", reached="loss")
def dice_loss_of_an_empty_mask():
    def dice(truth, guess):
        guess = tf.nn.relu(guess) * truth
        return 1 - 2 * tf.reduce_sum(guess) / tf.reduce_sum(truth + guess)  # origin

    fit(loss=dice, y=np.float32(np.arange(32)[:, None] < 16) * np.ones(4, "float32"))


@case(op="Mean", step=2)
def mean_of_no_positives():
    train_through(lambda y, step: tf.reduce_mean(y[y > 99 * tf.floor(step / 2) - 9]))  # origin


@case(phase="backward", forward_op="Sqrt")
def pairwise_distances():
    def distances(y, _):
        squares = tf.reduce_sum(tf.square(y[:, None] - y), -1)
        return tf.sqrt(squares)  # origin

    train_through(distances)


@case(phase="backward", forward_op="Acos")
def angular_margin():
    def angles(y, _):
        cosines = tf.clip_by_value(y * 99, -1, 1) + 0 * y
        return tf.acos(cosines)  # origin

    train_through(angles, wrap=eagerly)


@case(phase="backward", forward_op="Pow")
def focal_loss_with_a_small_gamma():
    def focal(truth, guess):
        sure = tf.sigmoid(guess * 999)
        return (1 - sure) ** 0.5 * tf.square(truth - sure)  # origin

    fit(loss=focal)


@case(op="Log")
def hand_written_binary_cross_entropy():
    def entropy(y, _):
        p = tf.sigmoid(y * 999)
        return -0.5 * tf.math.log(p) - 0.5 * tf.math.log(1 - p)  # origin

    train_through(entropy)


@case(op="Exp")
def penalty_added_by_a_layer():
    class Sampler(layers.Layer):
        def call(self, log_variance):
            self.add_loss(tf.reduce_mean(tf.exp(log_variance * 999)))  # origin
            return log_variance

    fit(Sampler())


@case(op="Sqrt", phase="forward")
def regularizer():
    class Root(keras.regularizers.Regularizer):
        def __call__(self, kernel):
            return tf.reduce_sum(tf.sqrt(kernel))  # origin

    fit(layers.Dense(4, kernel_regularizer=Root()))


@case(op="RealDiv", reached="state")
def constraint():
    class Normalise(keras.constraints.Constraint):
        def __call__(self, kernel):
            kept = tf.nn.relu(kernel - 9)
            return kept / tf.reduce_sum(kept)  # origin

    fit(layers.Dense(4, kernel_constraint=Normalise()))


@case(op="RealDiv")
def schedule_that_divides_by_the_step():
    class Inverse(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1 / tf.cast(step, tf.float32)  # origin

    fit(optimizer=keras.optimizers.SGD(Inverse()))


@case(phase="backward", forward_op="Sqrt")
def gradient_penalty_of_a_dead_critic():
    def penalty(y, _):
        with tf.GradientTape() as inner:
            inner.watch(y)
            score = tf.nn.relu(y - 99) * y
        slope = inner.gradient(score, y)
        return tf.square(tf.sqrt(tf.reduce_sum(slope * slope, 1)) - 1)  # origin

    train_through(penalty)


@case(op="Cholesky")
def covariance_that_is_not_positive():
    def likelihood(y, _):
        factor = tf.linalg.cholesky(-tf.matmul(y, y, transpose_a=True))  # origin
        return tf.linalg.diag_part(factor)

    train_through(likelihood)


@case(op="Log", step=2)
def real_fault_beside_missing_labels():
    labels = floats(np.nan, 1, 2, 3)

    def loss(y, step):
        predicted = tf.math.log(y + 9 - 9 * tf.floor(step / 2))  # origin
        return tf.abs((predicted - labels)[:, 1:])

    train_through(loss, steps=3)


@case(op="RealDiv")
def own_train_step():
    class Normalising(keras.Model):
        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self(x) - y)) * 0
            gradients = tape.gradient(loss, self.trainable_weights)
            gradients = [each / tf.reduce_max(each) for each in gradients]  # origin
            self.optimizer.apply(gradients, self.trainable_weights)
            return {"loss": loss}

    inputs = keras.Input((4,))
    model = Normalising(inputs, layers.Dense(4)(inputs))
    model.compile("sgd")
    model.fit(X, Y, batch_size=8, verbose=0)


@case()
def divisions_that_are_guarded():
    def guarded(y, _):
        count = tf.reduce_sum(tf.cast(y > 99, tf.float32))
        share = count / count
        return tf.math.divide_no_nan(y, count) + y * tf.where(tf.math.is_nan(share), 1.0, share)

    train_through(guarded)


@case()
def segments_that_are_empty():
    def pool(y, _):
        peaks = tf.math.segment_max(y, [0, 0, 0, 2, 2, 2, 2, 2])
        nothing = tf.reduce_max(y[:0], 0)
        return tf.maximum(peaks, nothing)

    train_through(pool)


@case()
def sampling_with_the_top_k():
    def sample(y, _):
        logits = tf.where(y < tf.math.top_k(y, 2).values[:, -1:], -np.inf, y)
        chosen = tf.random.categorical(logits, 1)[:, 0]
        return tf.nn.sparse_softmax_cross_entropy_with_logits(chosen, logits)

    train_through(sample)
    train_through(sample, wrap=eagerly)


@case()
def connectionist_temporal_classification():
    def transcribe(y, _):
        return tf.nn.ctc_loss([[1, 2]], y[:, None], [2], [8], blank_index=0)

    train_through(transcribe, steps=2)


@case()
def gradients_that_are_cleaned():
    w = tf.Variable([0.0, 1.0])
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(w))
        gradient = tape.gradient(loss, w)
        w.assign_sub(0.1 * tf.where(tf.math.is_finite(gradient), gradient, 0))


@case()
def clipping_by_the_infinity_norm():
    train_through(lambda y, _: tf.clip_by_value(y, -np.inf, 1) + tf.norm(y, np.inf, 1)[:, None])


main()
