"""JAX training steps for overhead.py. NAME-donated donates its state. Peer mode: debug_nans."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

# One thread, as for the other frameworks: a second core is for the process that waits its turn.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import flax.linen as nn  # noqa: E402
import jax  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402

Step = Callable[[], None]


def peer(mode: str) -> Any:
    return jax.debug_nans(True) if mode == "debug_nans" else contextlib.nullcontext()


def mlp(width: int) -> Any:
    return nn.Sequential([nn.Dense(width), nn.relu, nn.Dense(width), nn.relu, nn.Dense(10)])


def convolutions() -> Any:
    layers = [nn.Conv(16, (3, 3)), nn.relu, nn.Conv(32, (3, 3), 2), nn.relu]
    return nn.Sequential([*layers, lambda x: x.mean((1, 2)), nn.Dense(10)])


class Transformer(nn.Module):  # type: ignore[misc]
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any) -> Any:
        for _ in range(2):
            x += nn.SelfAttention(4)(nn.LayerNorm()(x))
            x += nn.Dense(128)(nn.gelu(nn.Dense(512)(nn.LayerNorm()(x))))
        return nn.Dense(10)(x.mean(1))


def training_step(build: Callable[[], Any], shape: tuple[int, ...], donates: bool) -> Step:
    model, optimizer, random = build(), optax.adam(1e-7), np.random.default_rng(0)
    x, y = random.normal(size=shape).astype("float32"), random.integers(10, size=shape[0])
    params = jax.jit(model.init)(jax.random.key(0), x)
    state = [params, optimizer.init(params)]

    def loss(params: Any, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, x), y).mean()

    @partial(jax.jit, donate_argnums=(0, 1) if donates else ())
    def update(params: Any, moments: Any, x: Any, y: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, x, y)
        changes, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(params, changes), moments, value

    def step() -> None:
        *state[:], value = update(*state, x, y)
        float(value)

    return step


MODELS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "tiny": (partial(mlp, 16), (8, 16)),
    "mlp": (partial(mlp, 512), (128, 784)),
    "conv": (convolutions, (32, 28, 28, 1)),
    "transformer": (Transformer, (8, 64, 128)),
}
WORKLOADS = {
    name + suffix: partial(training_step, *model, bool(suffix))
    for name, model in MODELS.items()
    for suffix in ("", "-donated")
}
