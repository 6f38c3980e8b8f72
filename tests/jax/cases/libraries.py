"""Flax, Optax and Keras. See support/torch_cases.py."""

from common import expect, main  # isort: skip

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState


def batch(step):
    x = np.random.default_rng(step).uniform(1, 2, (8, 4)).astype("float32")
    x[5] *= -1 if step == 2 else 1
    return x


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(jnp.log(x))  # origin block


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.BatchNorm(use_running_average=False)(Block(name="encoder")(x)))


def train_linen(batches):
    variables = Net().init(jax.random.key(0), batch(0))
    state = TrainState.create(apply_fn=Net().apply, params=variables["params"], tx=optax.adam(0.01))

    @jax.jit
    def step(state, statistics, x):
        def loss(params):
            given = {"params": params, **statistics}
            y, changed = state.apply_fn(given, x, mutable="batch_stats")
            return optax.l2_loss(y, x[:, :1]).mean(), changed

        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=gradients), statistics, {"loss": value}

    statistics = {"batch_stats": variables["batch_stats"]}
    for number in batches:
        state, statistics, metrics = step(state, statistics, batch(number))
    print(metrics["loss"])


@expect(op="log", step=2, name="Net/encoder", mark="block", says="starting with state.params[")
def linen():
    train_linen(range(4))


@expect()
def healthy_linen():
    train_linen(range(3, 9))


@expect(op="log", step=2, reached="loss", outcome="poisoned")
def nnx():
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self):
            self.first = nnx.Linear(4, 3, rngs=nnx.Rngs(0))
            self.drop = nnx.Dropout(0.1, rngs=nnx.Rngs(1))

        def __call__(self, x):
            return self.drop(self.first(jnp.log(x)))  # origin

    model = Model()
    optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, x):
        value, gradients = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
        optimizer.update(model, gradients)
        return value

    print([float(step(model, optimizer, batch(number))) for number in range(4)])


@expect(forward_op="sqrt", reached="stall", outcome="skipped")
def every_update_is_dropped():
    optimizer = optax.apply_if_finite(optax.sgd(0.1), 100)

    @jax.jit
    def step(w, state):
        value, g = jax.value_and_grad(lambda w: jnp.sqrt(w * w).sum())(w)  # origin
        updates, state = optimizer.update(g, state)
        return optax.apply_updates(w, updates), state, value

    w = jnp.zeros(3)
    state = optimizer.init(w)
    for _ in range(8):
        w, state, value = step(w, state)
    print(value)


def fit(x):
    import keras

    class Log(keras.layers.Layer):
        def call(self, x):
            return keras.ops.log(x)  # origin layer

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), Log(), keras.layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    print(model.fit(x, x[:, :1], batch_size=8, shuffle=False, epochs=2, verbose=0).history)


@expect(op="log", step=2, reached="loss", mark="layer")
def keras_fit():
    fit(np.concatenate([batch(number) for number in range(4)]))


@expect()
def healthy_keras_fit():
    fit(np.concatenate([batch(number) for number in range(3, 7)]))


main(globals())
