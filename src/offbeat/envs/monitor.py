"""Learning curves from uncharged episodes, on an environment and a random stream of their own."""

import contextlib
import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.envs.copies import Copy
from offbeat.envs.episodes import play
from offbeat.envs.meter import Meter
from offbeat.errors import EnvironmentFailedError, InputError, OffbeatError
from offbeat.folder import append_line, read_lines
from offbeat.policy.frozen import Policy
from offbeat.policy.players import Player

_STREAM = 2**31


class Monitor:
    """Scores policies into a file that no stage reads."""

    def __init__(
        self, copies: Sequence[Copy], meter: Meter, path: Path, every: int, episodes: int, seed: int
    ) -> None:
        self.copies, self.meter, self.path, self.every = copies, meter, path, every
        self.episodes, self.seed = episodes, seed
        try:
            self.guard = copy.deepcopy(meter.guard)  # so that its state never reaches the paid episodes
        except Exception as error:
            raise InputError(f"Monitoring needs a copy of the guard ({error}): leave monitor out.") from error
        self._done = {(point["stage"], point["position"]) for point in read_curve(path)}

    def due(self, start: int, end: int) -> bool:
        return start // self.every < end // self.every

    def score(self, policy: Policy, stage: int, position: int) -> None:
        """Add the point at `position` steps into a stage, unless an earlier attempt did."""
        if (stage, position) in self._done:
            return
        meter = self.meter
        seeds = np.random.default_rng([self.seed, _STREAM, stage, position]).integers(
            2**31, size=self.episodes
        )
        try:
            result = play(
                Player(policy, policy.spaces), self.copies, meter.horizon, seeds.tolist(), self.guard
            )
        except EnvironmentFailedError:
            meter.events.notice(
                "Monitoring's copy of the environment failed, so the curve lacks some points."
            )
            with contextlib.suppress(OffbeatError):  # then the next point fails too, and tries again
                self.copies[0].rebuild()
            return
        point = {"stage": stage, "position": position, "spent": meter.events.spent - meter.taken + position}
        append_line(
            self.path, {**point, "returns": result.returns.tolist(), "steps": int(result.lengths.sum())}
        )
        self._done.add((stage, position))
        meter.events.emit("monitor", {"return": result.mean})


def read_curve(path: Path) -> list[dict[str, Any]]:
    return sorted(read_lines(path), key=lambda point: (point["stage"], point["position"]))
