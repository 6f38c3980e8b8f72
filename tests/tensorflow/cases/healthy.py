"""Programs that are full of harmless NaN and Inf, or of memory that nobody wrote."""

import ctypes
import hashlib
import os

import keras
import numpy as np
import tensorflow as tf
from driver import case, floats, main, normal
from keras import layers

M_PERTURB = -6
VECTORS, IMAGES = normal(32, 16), normal(32, 12, 12, 3)
TOKENS = np.random.default_rng(0).integers(1, 20, (32, 8), "int32") * (np.arange(8) < 5)
TOKENS[0] = 0
CLASSES = np.arange(32) % 4


def fill_new_memory_with_nan():
    ctypes.CDLL(None).mallopt(M_PERTURB, 256)


def fit(x, body, optimizer="sgd", loss="sparse_categorical_crossentropy", y=CLASSES, **settings):
    fill_new_memory_with_nan()
    hidden = inputs = keras.Input(x.shape[1:], dtype=str(x.dtype))
    for layer in [*body, layers.Flatten(), layers.Dense(4, "softmax", dtype="float32")]:
        hidden = layer(hidden)
    model = keras.Model(inputs, hidden)
    model.compile(optimizer, loss, **settings)
    stopping = keras.callbacks.EarlyStopping()
    model.fit(x, y, batch_size=8, validation_split=0.25, verbose=0, callbacks=[stopping])
    weights = np.concatenate([np.ravel(weight) for weight in model.get_weights()])
    assert np.isfinite(weights).all()
    print(hashlib.sha256(weights).hexdigest())


def attend(x):
    attended = layers.MultiHeadAttention(2, 8, dropout=0.1)(x, x, use_causal_mask=True)
    return layers.LayerNormalization()(x + attended)


def convolutions(norm):
    pooled = [layers.Conv2D(8, 3), norm, layers.ReLU(), layers.MaxPool2D()]
    return [*pooled, layers.DepthwiseConv2D(3), layers.AveragePooling2D(2)]


@case(steps=3)
def dense_layers():
    body = [layers.Dense(32, "relu"), layers.Dropout(0.2), layers.Dense(16, "gelu")]
    fit(VECTORS, body, keras.optimizers.Adam(clipnorm=1.0), metrics=["accuracy"])


@case()
def batch_normalization():
    fit(IMAGES, convolutions(layers.BatchNormalization()))


@case()
def fused_batch_normalization():
    class Fused(layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight(shape=shape[-1:], initializer="ones")

        def call(self, x, training=False):
            statistics = [] if training else [0 * self.scale, 0 * self.scale + 1]
            normalise = tf.compat.v1.nn.fused_batch_norm
            return normalise(x, self.scale, 0 * self.scale, *statistics, is_training=training)[0]

    fit(IMAGES, convolutions(Fused()))


@case()
def padded_attention():
    fit(TOKENS, [layers.Embedding(20, 16, mask_zero=True), attend], "adamw")


@case()
def attention_masked_with_inf():
    class Attention(layers.Layer):
        def call(self, x):
            visible = tf.linalg.band_part(tf.ones((8, 8)), -1, 0) > 0
            scores = tf.where(visible, tf.matmul(x, x, transpose_b=True), -np.inf)
            return tf.nn.softmax(scores) @ x

    fit(TOKENS, [layers.Embedding(20, 16), Attention()])


@case()
def masked_lstm():
    fit(TOKENS, [layers.Embedding(20, 8, mask_zero=True), layers.LSTM(8)], "rmsprop")


@case()
def binary_labels_and_global_clipping():
    body = [layers.UnitNormalization(), layers.Dense(8, "elu"), layers.Dense(8, "softplus")]
    optimizer = keras.optimizers.SGD(global_clipnorm=1.0)
    fit(VECTORS, body, optimizer, "binary_crossentropy", np.eye(4)[CLASSES], metrics=["AUC"])


@case(steps=3)
def loss_scaling():
    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(30 * VECTORS, [layers.Dense(32, "relu")])


@case()
def loss_scaling_with_attention():
    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(TOKENS, [layers.Embedding(20, 16, mask_zero=True), attend])


def undefined_metric(truth, prediction):
    return 0 * prediction / tf.reduce_sum(0 * prediction)


@case()
def metric_that_is_nan():
    fit(VECTORS, [], metrics=[undefined_metric])


@case(steps=3)
def metric_and_loss_scaling_under_xla():
    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(30 * VECTORS, [layers.Dense(32, "relu")], metrics=[undefined_metric], jit_compile=True)


@case()
def metric_in_an_automatic_cluster():
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    fit(VECTORS, [], metrics=[undefined_metric])


@case()
def rows_filtered_out_of_a_pipeline():
    x = np.abs(VECTORS) + 1
    x[::5] = -1
    dataset = tf.data.Dataset.from_tensor_slices((x, x[:, :1]))
    dataset = dataset.map(lambda row, y: (tf.math.log(row), y))
    dataset = dataset.filter(lambda row, y: tf.reduce_all(tf.math.is_finite(row)))
    model = keras.Sequential([keras.Input((16,)), layers.Dense(1)])
    model.compile("sgd", "mse")
    print(model.fit(dataset.batch(8), shuffle=False, verbose=0).history)


@case()
def best_values_that_start_at_inf():
    best = tf.Variable([np.inf, np.inf])
    lower = tf.function(lambda x: best.assign(tf.minimum(best, x)))
    for _ in range(2):
        best.assign([np.inf, np.inf])
        best[0].assign(np.inf)
        best.assign(tf.minimum(best, floats(2, np.inf)))
        best.assign_sub([1.0, 1.0])
        lower(floats(0, np.inf))
    print(best.numpy())


@case()
def mask_kept_in_a_variable():
    mask, w = tf.Variable([0.0, -np.inf], trainable=False), tf.Variable([1.0, 2.0])
    for compiled in False, True:
        step = tf.function(lambda: w.assign_add(tf.nn.softmax(w + mask)), jit_compile=compiled)
        print(step().numpy())


@case(steps=5)
def steps_skipped_by_hand():
    w = tf.Variable([0.0, 1.0])
    for _ in range(5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(w))
        gradient = tape.gradient(loss, w)
        w.assign_add(tf.where(tf.math.is_finite(gradient), gradient, 0))
    print(w.numpy())


@case()
def outputs_that_are_not_written():
    fill_new_memory_with_nan()
    total = tf.Variable(0.0)
    scratch = tf.raw_ops.Empty(shape=[2], dtype=tf.float32)
    results = [
        tf.tensor_scatter_nd_update(scratch, [[0], [1]], floats(1, 2)),
        tf.nn.lrn(IMAGES),
        tf.linalg.qr(VECTORS)[1],
        tf.linalg.svd(VECTORS, compute_uv=False),
        tf.linalg.eigvalsh(tf.eye(3)),
    ]
    for result in results:
        total.assign_add(tf.reduce_sum(result))
    print(total.numpy())


@case()
def results_that_are_infinite_by_definition():
    print(tf.reduce_max(tf.zeros(0)), tf.reduce_mean(tf.zeros(0)))
    print(tf.clip_by_value([1.0], -np.inf, np.inf), tf.clip_by_global_norm([tf.zeros(2)], 1.0))
    print(tf.reduce_logsumexp([1.0, -np.inf]), tf.math.xlogy(0.0, 0.0))


main()
