"""Data-parallel training in two processes: two_processes.py RANK PORT. Rank 1 has the bad row."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

rank = int(sys.argv[1])
jax.distributed.initialize(f"localhost:{sys.argv[2]}", 2, rank)
mesh = Mesh(np.array(jax.devices()), ("data",))


def place(x, *spec):
    return jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec(*spec)), x)


def step(w, x):
    value, gradient = jax.value_and_grad(lambda w: jnp.sqrt(x * w).mean())(w)  # origin
    return w - 0.01 * gradient, value


w, step = place(np.ones(4, "float32")), jax.jit(step, donate_argnums=0)
for number in range(4):
    x = np.full((3, 4), -1 if (rank, number) == (1, 2) else 2, "float32")
    w, value = step(w, place(x, "data"))
    print(value)
