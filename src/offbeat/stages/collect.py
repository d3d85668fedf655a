"""The stage that gathers episodes with the policy held fixed."""

import itertools
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from offbeat.envs.meter import Job
from offbeat.policy.players import Player
from offbeat.settings import Count, Share
from offbeat.stages.base import Carry, Context, Stage, reset_seed
from offbeat.stages.noise import noisy


@dataclass(frozen=True)
class Collect(Stage):
    """Plays the best policy so far, and adds its episodes to the data as `collected`."""

    _: KW_ONLY
    steps: Count | None = None
    noise: Share = 0.0
    """Gaussian noise, in half-ranges of the action; for discrete actions, the chance of a uniform one."""

    purpose = "collection"

    def run(self, context: Context, carry: Carry) -> Carry:
        assert carry.best is not None
        name, spaces = carry.best.name, context.journal.spaces
        player = Player(context.snapshots.policy(name), spaces)

        def jobs() -> Iterator[Job]:
            for number in itertools.count(context.meter.begun):
                rng = context.episode_rng(number)
                yield Job(noisy(player.episode(), spaces, self.noise, rng), reset_seed(rng), {"policy": name})

        context.meter.run(jobs())
        return carry.adding(context.meter.episodes, "all", "collected")
