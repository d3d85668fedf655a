"""A learner's functions, compiled: many updates to a call, with the results cached on disk."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.nets.products import on_processor
from offbeat.policy.actors import Actor

if jax.config.values["jax_compilation_cache_dir"] is None:
    # The cache holds machine code, so it belongs in the user's own folder and never in a run's.
    jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("offbeat", appauthor=False))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# glibc gives XLA's scratch memory back to the kernel after each product, and the page faults cost a quarter
# of an update. Once it has freed one block this large, it keeps twice as much (see M_MMAP_THRESHOLD).
np.empty(30 * 2**20, np.uint8)


def random_bits(rng: np.random.Generator) -> np.ndarray:
    """What the functions here turn into a JAX key."""
    return rng.integers(2**32, size=4, dtype=np.uint32)


def _key(bits: Array) -> Array:
    return jax.random.wrap_key_data(bits, impl="rbg")  # a few per cent of an update faster than the default


# It runs once, so optimising its code costs more than it saves.
@partial(jax.jit, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0})
def init(learner: Learner, bits: Array, setup: Setup) -> Any:
    # Weakly typed scalars would turn strong in the first update, and have it compiled twice.
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), learner.init(_key(bits), setup)
    )


@partial(jax.jit, static_argnums=0)
def actor(learner: Learner, state: Any) -> Actor:
    return learner.actor(state)


@partial(jax.jit, static_argnums=0)
def behaviour(learner: Learner, state: Any, bits: Array) -> Actor:
    return learner.behaviour(state, _key(bits))


def updates(learner: Learner, state: Any, batches: Batch, bits: Any, count: int) -> tuple[Any, Metrics]:
    """Update on the first `count` of the batches. Each metric has a row for every batch."""
    # An accelerator reports to the host after each turn of a loop, unless its length is compiled in.
    fixed = count == len(batches.reward) and not on_processor()
    return _updates(learner, state, batches, bits, None if fixed else np.int32(count))


# XLA keeps to 256-bit vectors unless told, and wider ones make an update 5% faster where they exist.
@partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options={"xla_cpu_prefer_vector_width": 512})
def _updates(learner: Learner, state: Any, batches: Batch, bits: Array, count: Any) -> tuple[Any, Metrics]:
    room = len(batches.reward)
    keys = jax.random.split(_key(bits), room)

    @jax.jit  # so that finding the metrics' shapes and making the loop trace it only once
    def update(state: Any, batches: Batch, keys: Array, index: Array) -> tuple[Any, Metrics]:
        return learner.update(state, jax.tree.map(lambda column: column[index], batches), keys[index])

    def step(index: Array, carry: tuple[Any, Metrics]) -> tuple[Any, Metrics]:
        state, metrics = update(carry[0], batches, keys, index)
        return state, jax.tree.map(lambda rows, row: rows.at[index].set(row), carry[1], metrics)

    shapes = update.eval_shape(state, batches, keys, jnp.int32(0))[1]
    carry = state, jax.tree.map(lambda metric: jnp.zeros((room, *metric.shape), metric.dtype), shapes)
    if room == 1:
        return step(jnp.int32(0), carry)
    return jax.lax.fori_loop(np.int32(0), np.int32(room) if count is None else count, step, carry)
