"""Takes a plan through its stages, in a folder. Resuming is the same loop: finished stages pass quickly."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.data.steps import CALLED
from offbeat.errors import EnvironmentFailedError, InputError
from offbeat.events import Stopped
from offbeat.folder import write_bytes, write_json
from offbeat.learners.base import Saved
from offbeat.recipes.parts import describe, is_ours
from offbeat.recipes.plan import Plan, steps_of
from offbeat.run import POLICY, RESULT, SNAPSHOTS, Run
from offbeat.spaces import Spaces
from offbeat.stages.base import Carry, Context
from offbeat.stages.collect import Collect
from offbeat.stages.online import Online
from offbeat.stages.select import Select
from offbeat.stages.snapshots import Candidate, read_state
from offbeat.stages.training import Training, one_step


@dataclass(frozen=True)
class HeadStart:
    """What a run is given free of charge."""

    data: Dataset | None = None
    start: Run | None = None

    @property
    def learners(self) -> dict[str, Path]:
        """The earlier run's last state of each class of learner."""
        if self.start is None:
            return {}
        if not self.start.finished:
            raise InputError(f"{self.start.folder} is not finished: run its own command again first.")
        names = self.start.result["learners"]
        return {cls: self.start.folder / SNAPSHOTS / f"{name}.learner" for cls, name in names.items()}

    def carry(self, journal: Journal, snapshots: Path) -> Carry:
        """Copy it into the run, which then needs nothing outside its folder."""
        carry = Carry()
        if self.data is not None:
            if journal.size < self.data.num_steps + len(self.data.ids):
                journal.rewind(0)  # whatever is there is an interrupted copy
                self.data.copy_to(journal, stage=-1, purpose="given")
            carry = carry.adding(range(len(self.data.ids)), "all", "collected")
        if self.start is not None:
            for cls, path in self.learners.items():
                write_bytes(snapshots / f"start-{cls}.learner", path.read_bytes())
            self.start.policy.save(snapshots / "start.policy")
            old = Candidate(
                "start", self.start.result["winner"]["learner"], "the policy that this run started from"
            )
            learners = {cls: f"start-{cls}" for cls in self.learners}
            carry = replace(carry, incumbent=old, rivals=(old,), learners=learners)
        return carry


def least_rows(plan: Plan) -> int:
    """How many rows the journal is sure to reach. The other stages' steps are only caps."""
    certain = (stage for stage in plan.stages if isinstance(stage, Online | Collect))
    paid = sum(steps_of(stage) for stage in certain if not getattr(stage, "keep", None))
    return plan.situation.given_steps + paid


def rehearse(
    plan: Plan, spaces: Spaces, bfloat16: bool, copies: int, learners: Mapping[str, Path], live: bool
) -> None:
    """Compile the learners and try every hand-over, so that neither can fail after a step is paid for."""
    states: dict[str, Saved] = {cls: read_state(path) for cls, path in learners.items()}
    stages = [stage for stage in plan.stages if isinstance(stage, Training)]
    if not (live or states) and all(_can_wait(stage, stages) for stage in stages[1:]):
        del stages[1:]
    done = set()
    for training in stages:
        earlier = training.inherited(states)
        if (key := (training.learner, training.online, training.chunk(copies), earlier is None)) not in done:
            states[type(training.learner).__name__] = training.rehearse(spaces, bfloat16, copies, earlier)
        done.add(key)
    if live:
        for stage in plan.stages:
            if isinstance(stage, Collect) and stage.explorer:
                stage.explorer.rehearse(one_step(spaces))


def _can_wait(stage: Training, stages: Sequence[Training]) -> bool:
    """Our own offline learners cannot fail to compile, so those that take over nothing can wait."""
    others = {type(other.learner).__name__: True for other in stages if other is not stage}
    return not stage.online and not stage.inherited(others) and is_ours(describe(stage))


def run_stages(plan: Plan, context: Context, carry: Carry, folder: Path, keep_snapshots: bool) -> None:
    """Run to the end or to a stop, and leave the policy and the result in `folder`."""
    events, meter, snapshots = context.events, context.meter, context.snapshots
    events.spent = _paid(context.journal)
    reports: list[dict[str, Any]] = []
    failure = None
    try:
        for index, (name, stage) in enumerate(zip(plan.names, plan.stages, strict=True)):
            events.stage = name
            meter.begin(index, name if name == "finetune" else stage.purpose or name, steps_of(stage))
            events.emit("stage")
            events.stop_if_asked()
            before, carry = carry.best, stage.run(replace(context, index=index), replace(carry, report={}))
            best = carry.best and asdict(carry.best)
            reports.append({"stage": name, "steps": meter.taken, "best": best, **carry.report})
            if context.monitor and carry.best and carry.best != before and not isinstance(stage, Online):
                context.monitor.score(snapshots.policy(carry.best.name), index, meter.taken)
    except Stopped:
        pass
    except EnvironmentFailedError as error:
        failure = error

    finished, winner = len(reports) == len(plan.stages), carry.best
    waiting = None if finished else plan.stages[len(reports)]
    if isinstance(waiting, Select) and (carry.rivals or waiting.defend):
        winner = carry.incumbent or winner  # it stays until it is beaten
    if winner is None and snapshots.latest:
        winner = Candidate(snapshots.latest, "", "the learner as it was at the stop")
    if winner is not None:
        context.policy(snapshots.policy(winner.name).actor).save(folder / POLICY)
    context.journal.flush()
    result = {"finished": finished, "winner": winner and asdict(winner), "learners": dict(carry.learners)}
    write_json(folder / RESULT, {**result, "notices": events.notices, "stages": reports})
    if finished and not keep_snapshots:
        bests = {report["best"]["name"] for report in reports if report["best"]}
        snapshots.prune(policies=bests, learners=set(carry.learners.values()))
    if failure:
        raise failure


def _paid(journal: Journal) -> int:
    own = np.array([note["purpose"] != "given" for note in journal.notes], bool)
    return int(
        np.count_nonzero(own[journal.episode[: journal.size]] & (journal.flags[: journal.size] & CALLED > 0))
    )
