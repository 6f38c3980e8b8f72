"""Faults and healthy runs under each of JAX's transformations. See support/torch_cases.py."""

from functools import partial

from common import expect, main  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def batch(step, bad_step=2):
    x = np.random.default_rng(step).uniform(1, 2, (8, 4)).astype("float32")
    x[5, 1] = -3 if step == bad_step else 1
    return x


def make_step(loss):
    def step(params, x):
        value, gradients = jax.value_and_grad(loss)(params, x)
        return jax.tree.map(lambda p, g: p - 0.001 * g, params, gradients), value

    return step


def train(step, steps=4, bad_step=2, place=lambda x: x):
    params = {"w": jnp.full(4, 0.5)}
    for number in range(steps):
        params, value = step(params, place(batch(number, bad_step)))
    print(np.asarray(params["w"]).tobytes().hex(), np.asarray(value).tobytes().hex())


def root_loss(params, x):
    return jnp.sqrt(x * params["w"]).mean()  # origin root


def mesh():
    return Mesh(np.array(jax.devices()), ("data",))


@expect(op="sqrt", step=2, reached="loss", outcome="poisoned", mark="root", fault="sqrt-negative")
def jitted():
    train(jax.jit(make_step(root_loss)))


@expect(op="sqrt", step=2, reached="loss", outcome="poisoned", mark="root")
def eager():
    train(make_step(root_loss))


@expect(op="sqrt", step=2, reached="loss", mark="root")
def grad_outside_jit():
    train(make_step(jax.jit(root_loss)))


@expect(op="sqrt", step=70, reached="loss", mark="root")
def donated():
    train(jax.jit(make_step(root_loss), donate_argnums=0), steps=72, bad_step=70)


@expect(op="sqrt", step=2, reached="loss", mark="root")
def ahead_of_time():
    step = jax.jit(make_step(root_loss), donate_argnums=0)
    train(step.lower({"w": jnp.full(4, 0.5)}, batch(0)).compile())


@expect(op="sqrt", step=2, reached="loss", mark="root")
def update_in_its_own_function():
    gradient = jax.jit(jax.value_and_grad(root_loss))
    update = jax.jit(lambda p, g: jax.tree.map(lambda p, g: p - 0.001 * g, p, g))
    train(lambda p, x: (lambda v, g: (update(p, g), v))(*gradient(p, x)))


@expect(forward_op="sqrt", phase="backward", fault="sqrt-gradient", reached_name="params['w']")
def gradient_of_a_norm():
    def loss(params, x):
        near = jnp.linalg.norm(params["w"] + 1)
        return near + jnp.linalg.norm(params["w"] * (x[5, 1] > 0))  # origin

    train(jax.jit(make_step(loss)))


@expect(forward_op="sqrt", phase="backward", reached="state", step=2)
def gradient_in_eager_code():
    def loss(params, x):
        return jnp.sqrt(params["w"] * jnp.maximum(x, 0)).sum()  # origin

    train(make_step(loss))


@expect(op="div", reached="state", reached_name="params['w']")
def in_the_update():
    @jax.jit
    def step(params, x):
        value, g = jax.value_and_grad(lambda p: (p["w"] * jnp.maximum(x[5], 0)).sum())(params)
        return {"w": params["w"] - 0.01 * g["w"] / abs(g["w"])}, value  # origin

    train(step)


@expect(op="log", step=2, says="iteration 5 of a scan")
def in_scan():
    def loss(params, x):
        def body(total, row):
            return total + jnp.log(row * params["w"]).sum(), total  # origin

        return jax.lax.scan(body, 0.0, x)[0]

    train(jax.jit(make_step(loss)))


@expect(op="exp", says="of a while loop")
def in_while():
    @jax.jit
    def step(params, x):
        def body(state):
            return state[0] + 1, jnp.exp(state[0] * jnp.maximum(-x[5, 1], 0))  # origin

        scale = jax.lax.while_loop(lambda state: state[0] < 40, body, (0, 1.0))[1]
        return make_step(lambda p, x: (p["w"] * scale).sum())(params, x)

    train(step)


@expect(op="log", step=2)
def in_cond_and_remat():
    def loss(params, x):
        @jax.checkpoint
        def low(y):
            return jnp.log(y).sum()  # origin

        return jax.lax.cond(x.min() < 0, low, lambda y: jnp.log(-y).size * y.sum(), x * params["w"])

    train(jax.jit(make_step(loss)))


@expect(op="sqrt", step=2, mark="root")
def in_vmap():
    train(jax.jit(make_step(lambda p, x: jax.vmap(partial(root_loss, p))(x).sum())))


@expect(op="div", phase="backward", step=2)
def in_custom_vjp():
    @jax.custom_vjp
    def clipped(y):
        return jnp.maximum(y, 0)

    def backward(kept, g):
        return (g * kept / kept,)

    clipped.defvjp(lambda y: (jnp.maximum(y, 0), jnp.maximum(y, 0)), backward)
    train(jax.jit(make_step(lambda p, x: clipped(x * p["w"]).sum())))  # origin


@expect(op="sqrt", step=2, reached="loss", mark="root")
def sharded():
    rows = NamedSharding(mesh(), P("data"))
    train(jax.jit(make_step(root_loss)), place=lambda x: jax.device_put(x, rows))


@expect(op="sqrt", step=2, reached="loss", mark="root")
def explicit_mesh():
    kind = (jax.sharding.AxisType.Explicit,)
    with jax.set_mesh(jax.make_mesh((4,), ("data",), axis_types=kind)):
        step = jax.jit(make_step(root_loss), donate_argnums=0)
        train(step, place=lambda x: jax.device_put(x, P("data")))


@expect(op="sqrt", step=2, reached="loss", mark="root")
def in_shard_map():
    @partial(jax.shard_map, mesh=mesh(), in_specs=(P(), P("data")), out_specs=P())
    def loss(params, x):
        return jax.lax.pmean(root_loss(params, x), "data")

    train(jax.jit(make_step(loss)))


@expect(op="sqrt", step=2, reached="loss", mark="root")
def in_pmap():
    @partial(jax.pmap, axis_name="data")
    def step(params, x):
        value, g = jax.lax.pmean(jax.value_and_grad(root_loss)(params, x), "data")
        return {"w": params["w"] - 0.001 * g["w"]}, value

    params = {"w": np.full((4, 4), 0.5, "float32")}
    for number in range(4):
        params, value = step(params, batch(number).reshape(4, 2, 4))
    print(value)


@expect(op="log", reached="loss", step=1)
def from_numpy():
    step, params = jax.jit(make_step(lambda p, x: (x * p["w"]).sum())), {"w": jnp.ones(4)}
    for number in range(3):
        with np.errstate(all="ignore"):
            x = np.log(batch(number, 1))  # origin
        params, value = step(params, jnp.asarray(x))
        print(value)


@expect(origin="entered", reached="loss", says="x[5, 1] is NaN")
def missing_value():
    step, x = jax.jit(make_step(lambda p, x: (x * p["w"]).sum())), batch(0)
    x[5, 1] = np.nan
    print(step({"w": jnp.ones(4)}, x)[1])  # origin


@expect(op="rsqrt", reached="output")
def ruined_prediction():
    @jax.jit
    def predict(w, x):
        return jnp.tanh(jax.lax.rsqrt(x) @ w)  # origin

    print(np.asarray(predict(jnp.ones((4, 2)), batch(2))))


@expect(op="sqrt", fault="sqrt-negative", mark="root")
def in_bfloat16_with_keys():
    def loss(params, x):
        keep = jax.random.bernoulli(jax.random.key(0), 0.9, (4,))
        return root_loss({"w": (params["w"] + keep).astype("bfloat16")}, x.astype("bfloat16"))

    train(jax.jit(make_step(loss)))


@expect(op="sqrt", mark="root")
def prints_once():
    def loss(params, x):
        jax.debug.print("least {}", x.min(), ordered=True)
        return root_loss(params, x)

    train(jax.jit(make_step(loss), donate_argnums=0))


@expect(op="step", says="calls back into the program")
def callback_is_not_run_twice():
    def loss(params, x):
        return root_loss(params, jax.pure_callback(lambda x: print("called") or x, x, x))

    step = jax.jit(make_step(loss))
    print(float(step({"w": jnp.ones(4)}, batch(2))[1]))  # origin


@expect()
def masks_and_missing_labels():
    @jax.jit
    def mask(x):
        return jnp.where(x > 1.2, 0, -jnp.inf).at[:, 0].set(0)

    def loss(params, x):
        labels = jnp.where(x > 1.8, jnp.nan, x)
        scores = jax.nn.softmax(x * params["w"] + mask(x))
        return ((scores - jnp.nan_to_num(labels)) ** 2).mean()

    for step in jax.jit(make_step(loss)), make_step(loss):
        train(step)
    print(mask(batch(0)))


@expect()
def static_arguments_tell_programs_apart():
    @partial(jax.jit, static_argnames="power", static_argnums=2)
    def step(params, x, twice, power):
        return make_step(lambda p, x: ((x * p["w"]) ** power).sum())(params, x)[: 1 + twice]

    for number in range(6):
        print(step({"w": jnp.ones(4)}, batch(number), number % 2, power=number % 3))


@expect()
def donation_still_works():
    step, params = jax.jit(make_step(root_loss), donate_argnums=0), {"w": jnp.full(4, 0.5)}
    for _ in range(4):
        old, address = params["w"], params["w"].unsafe_buffer_pointer()
        params, _ = step(params, batch(0))
        print(old.is_deleted(), params["w"].unsafe_buffer_pointer() == address)


@expect()
def dispatch_does_not_wait():
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 60, lambda _, y: jnp.tanh(y @ y), x))
    x = slow(jnp.ones((700, 700))).block_until_ready()
    first = slow(x)
    second = slow(first)
    print(first.is_ready(), second.is_ready())


main(globals())
