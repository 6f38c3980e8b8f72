"""TensorFlow's graphs in the debugger, as tfdbg showed them."""

import pytest
from support.debugging import debug
from support.running import python_with
from support.tensorflow_cases import QUIET

pytestmark = pytest.mark.slow
SESSION = """import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
x = tf.placeholder(tf.float32, [None, 2], name="x-input")
y = tf.nn.softmax(x * tf.Variable([1.0, 1.0]))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(y, {x: [[7, 7]]})
    session.run(y, {x: [[99, -99]]})
"""
FIT = """import keras, numpy as np
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(5)])
model.compile("sgd", "mse")
model.fit(np.ones((28, 3)), np.ones((28, 5)), batch_size=7, verbose=0)
"""


def session(tmp_path, script, *commands):
    (tmp_path / "job.py").write_text(script)
    return debug(["--", python_with("tensorflow"), "job.py"], *commands, cwd=tmp_path, **QUIET)


def test_each_call_of_a_session_is_a_run(tmp_path):
    said = session(tmp_path, SESSION, "run", *["run", "pt Softmax:0", "pf x-input:0"] * 2)
    assert "0.5" in said[2] and "7" in said[3].split("\n", 1)[1], said.text
    assert "0.5" not in said[5] and "-99" in said[6], said.text


def test_the_feeds_of_keras_are_its_batch(tmp_path):
    feeds = session(tmp_path, FIT, "run -t 3", "pf")[1]
    assert "[7, 3]" in feeds and "[7, 5]" in feeds and "[3, 5]" not in feeds, feeds
