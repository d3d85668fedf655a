"""The one driver of updates, for every stage and learner."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.pools import WeightedPool
from offbeat.data.replay import Replay
from offbeat.data.statistics import background, statistics
from offbeat.errors import InputError, RunError
from offbeat.events import Events
from offbeat.learners import compiled
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.nets.products import on_processor
from offbeat.nets.torso import is_large
from offbeat.policy.actors import Actor
from offbeat.policy.layers import Standardise
from offbeat.spaces import Spaces

_INIT, _UPDATES, _BEHAVIOUR = range(3)
_BYTES_A_CALL = 2**25


def make_setup(data: Dataset, *, horizon: int, bfloat16: bool, online: bool, updates: int) -> Setup:
    observation, action = data.spaces.observation, data.spaces.action
    return Setup(
        features=observation.features,
        actions=action.size,
        discrete=action.kind == "discrete",
        images=tuple((leaf.shape, int(leaf.space.high.max())) for leaf in observation.images),
        bfloat16=bfloat16,
        online=online,
        horizon=np.float32(horizon),
        updates=np.float32(updates),
        statistics=statistics(data),
        background=Standardise(*background(data)) if _has_large_image(data.spaces) else None,
    )


def _has_large_image(spaces: Spaces) -> bool:
    return any(is_large(leaf.shape) for leaf in spaces.observation.images)


def updates_a_call(wanted: int, spaces: Spaces, batch_size: int) -> int:
    """As many of `wanted` as memory and the network allow."""
    if _has_large_image(spaces):
        return 1  # convolutions are over ten times slower inside a compiled loop than outside one
    return max(1, min(wanted, _BYTES_A_CALL // (8 * spaces.observation.features * batch_size)))


class Trainer:
    """Holds a learner's state and feeds it batches. `update` returns while its last call still runs.

    All randomness follows from `seed` and the number of updates made, so a restored state goes on the same.
    """

    def __init__(
        self, learner: Learner, setup: Setup, data: Dataset, seed: Sequence[int], chunk: int, events: Events
    ) -> None:
        """`chunk` is how many updates to make in one compiled call, where memory and the network allow."""
        self.learner, self.seed, self.events = learner, seed, events
        self.replay = Replay(data, learner.needs, learner.discount, learner.batch_size)
        self.chunk = updates_a_call(chunk, data.spaces, learner.batch_size)
        self.state = compiled.init(learner, compiled.random_bits(self._rng(_INIT, 0)), setup)
        self.updates = 0
        self._running: tuple[Metrics, int] | None = None

    def _rng(self, purpose: int, index: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, purpose, index])

    def take_over(self, earlier: Saved) -> None:
        try:
            self._set_state(self.learner.take_over(self.state, earlier))
        except InputError as error:
            raise InputError(
                f"{type(self.learner).__name__} cannot take over from the learner before it, as {error}: "
                "give both the same settings."
            ) from None

    def _set_state(self, state: Any) -> None:
        # Separate copies, because the next update writes over each array.
        self.state = jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), state)

    def update(self, count: int) -> None:
        while count > 0:
            if self.replay.needs.priorities:
                self.settle()
            now = min(count, self.chunk)
            rng = self._rng(_UPDATES, self.updates)
            bits, batches = compiled.random_bits(rng), self.replay.draw(rng, self.chunk)
            self.settle()
            self.state, metrics = compiled.updates(self.learner, self.state, batches, bits, now)
            self._running = metrics, now
            self.updates += now
            count -= now

    def settle(self) -> None:
        """Wait for the updates that are running, and report them."""
        if self._running is None:
            return
        (metrics, count), self._running = self._running, None
        jax.block_until_ready(metrics or self.state)  # they finish together, and metrics are fewer
        rows = {name: np.asarray(metric)[:count] for name, metric in metrics.items()}
        means = {name: float(values.mean()) for name, values in rows.items()}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise self._diverged(name)
        if self.replay.needs.priorities:
            self.replay.prioritise(rows["priority"])
        self.events.updates += count
        self.events.emit("updates", means)

    def actor(self) -> Actor:
        return self._on_host(compiled.actor(self.learner, self.state))

    def behaviour(self) -> Actor:
        bits = compiled.random_bits(self._rng(_BEHAVIOUR, self.updates))
        return self._on_host(compiled.behaviour(self.learner, self.state, bits))

    def _on_host(self, actor: Actor) -> Actor:
        actor = jax.tree.map(np.asarray, actor) if on_processor() else jax.device_get(actor)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(actor)):
            raise self._diverged("policy")
        return actor

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"{type(self.learner).__name__}'s {what} became NaN or infinite by update {self.updates:,}: "
            "lower its learning rate, or scale the observations and rewards."
        )

    def arrays(self) -> dict[str, Any]:
        """Everything that `restore` needs, as a pytree."""
        self.settle()
        pool = self.replay.pool
        arrays = {"state": self.state, "updates": np.int64(self.updates)}
        if isinstance(pool, WeightedPool):
            arrays |= {"weights": pool.weights, "largest": np.float64(pool.largest)}
        return arrays

    def restore(self, saved: Saved) -> None:
        """Go on from `arrays`. The replay must hold the rows that it held then."""
        pool = self.replay.pool
        state = saved.restore(self.state, "state")
        if isinstance(pool, WeightedPool):
            pool.weigh(np.arange(pool.size), saved.restore(pool.weights, "weights"))
            pool.largest = float(saved.arrays["largest"])
        self._set_state(state)
        self.updates = int(saved.arrays["updates"])
        self.events.updates += self.updates

    def rehearse(self, online: bool) -> None:
        """Compile every function that a stage will call. It may spoil the state."""
        if not isinstance(self.actor(), Actor):
            raise InputError(f"{type(self.learner).__name__}.actor must return one of offbeat.policy.actors.")
        if online:
            self.behaviour()
        rng = self._rng(_UPDATES, 0)
        batches, bits = self.replay.draw(rng, self.chunk), compiled.random_bits(rng)
        count = 0 if on_processor() else self.chunk
        self.state, metrics = compiled.updates(self.learner, self.state, batches, bits, count)
        if self.replay.needs.priorities and "priority" not in metrics:
            raise InputError(
                f"{type(self.learner).__name__} reports no priority for its transitions, so they cannot be "
                "drawn by it: choose another sampler."
            )
