"""`improve`: from logs alone to a new policy, and a verdict on it or on any other."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.data.load import load_dataset
from offbeat.data.loaded import LoadedDataset
from offbeat.errors import InputError, RunError
from offbeat.events import Events, Listener
from offbeat.folder import check_is_ours, locked, write_json
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player, as_policy
from offbeat.recipes.fingerprint import fingerprint
from offbeat.recipes.overrides import RunSettings, override
from offbeat.recipes.parts import describe
from offbeat.rounds import candidates
from offbeat.rounds.folder import DATA, HEADER, POLICY, REPORT, ROUNDS, Round, Rounds
from offbeat.rounds.intake import fitted, not_learned_from, split, take_in
from offbeat.settings import Count, read
from offbeat.stages.keep import AboveMean
from offbeat.stages.offline import Offline
from offbeat.verdict.judge import SHARED, Judging, judge, transitions
from offbeat.verdict.page import write_verdict
from offbeat.verdict.result import Comparison

_BINDING = ("observation", "action", "reward", "episode_length", "history")
"""Choices of a reading that give steps their meaning, so that one folder cannot mix two of them."""


def improve(
    data: Any,
    out: str | Path,
    learner: Any = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    *,
    baseline: AnyPolicy | None = None,
    on_event: Listener | None = None,
    **options: Any,
) -> Round:
    """Add logs to the folder `out`, train on all that it holds, and judge the best new policy.

    Only the verdict `better` puts that policy in service. The same call again returns the same round.

    Args:
        data: A dataset, anything that `load_dataset` opens, or a list of these.
        out: The folder, new or from an earlier round.
        learner: A name such as "iql", `file.py:Class`, or a learner. By default several that suit the data.
        seed: The same seed gives the same policy on the same machine.
        settings: Such as `{"discount": 0.95, "offline.updates": 20_000}`.
        baseline: Today's controller, if the logs are not simply its own. The one to beat until a round wins.
        on_event: Called with each `Event`. Returning False stops the round.
        options: How to read the logs, as for `load_dataset`. The folder remembers them.
    """
    folder, seed = Path(out), read("seed", seed, Count)
    check_is_ours(folder, "improve", HEADER, (DATA, POLICY, ROUNDS))
    logs = _load(data, Rounds(folder) if (folder / HEADER).exists() else None, options, folder)
    spaces = Rounds(folder).spaces if (folder / HEADER).exists() else logs[0].spaces
    arrivals = [fitted(log, spaces, str(folder)) for log in logs]
    baseline = None if baseline is None else Player(baseline, spaces, "baseline").policy
    _Plan.of(arrivals[0], learner, settings or {})  # a wrong setting must leave no folder behind

    with locked(folder):
        if not (folder / HEADER).exists():
            write_json(folder / HEADER, {"spaces": spaces.to_json(), "reading": logs[0].reading, "rows": 0})
        rounds = Rounds(folder)
        rounds.settle()
        journal = Journal(folder / DATA, rounds.spaces)
        journal.rewind(rounds.header["rows"])  # a kill may have left half of a log
        for log in arrivals:
            take_in(log, journal)
        journal.flush()
        write_json(folder / HEADER, rounds.header | {"rows": journal.size})

        training, held_out = split(journal)
        plan = _Plan.of(training, learner, settings or {})
        request = {"rows": journal.size, "seed": seed, "plan": plan.to_json()}
        request["baseline"] = baseline and fingerprint(_weights(baseline))
        if (earlier := rounds.all) and earlier[-1].record["request"] == request:
            return earlier[-1]
        events = Events([on_event] if on_event else [])
        for notice in [*plan.notices, *(notice for log in logs for notice in log.notices)]:
            events.notice(notice)
        return _round(rounds, training, held_out, plan, baseline, request, events)


def compare(
    policy: AnyPolicy,
    data: Any,
    baseline: AnyPolicy | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    report: str | Path | None = None,
    **options: Any,
) -> Comparison:
    """The verdict on any policy, against `baseline` or else the policy that made the logs.

    A policy that is named by its improve folder reads logs as the folder does, and is judged without the
    episodes that the folder learns from.
    """
    seed, judging, rounds = read("seed", seed, Count), Judging.of(settings or {}), Rounds.around(policy)
    policy = as_policy(policy)
    spaces = policy.spaces if isinstance(policy, Policy) else None
    logs = load_dataset(data, reading=rounds.header["reading"] if rounds else None, **options)
    judged = logs if spaces is None else fitted(logs, spaces, "the policy")
    if rounds:
        judged = not_learned_from(judged, Journal(rounds.folder / DATA))
    against = "the logging policy" if baseline is None else "the baseline"
    found = judge(policy, judged, baseline, against, judging, seed, Events())
    if report is not None:
        names = logs.reading.get("action", ())
        write_verdict(
            Path(report), "Verdict", found, policy, judged, action_names=names, notices=logs.notices
        )
    return found


def _weights(policy: Any) -> Any:
    """What tells one of our policies from another. A user's function is told by its code."""
    return jax.tree.leaves(policy.actor) if isinstance(policy, Policy) else policy


@dataclass(frozen=True)
class _Plan:
    stages: list[Offline]
    judging: Judging
    bfloat16: bool
    notices: list[str]

    @classmethod
    def of(cls, data: Dataset, learner: Any, settings: Mapping[str, Any]) -> _Plan:
        kind, bfloat16 = data.spaces.action.kind, RunSettings.of(settings).bfloat16
        ours = {key: value for key, value in settings.items() if key.startswith("verdict.")}
        judging = Judging.of(ours | {key: settings[key] for key in SHARED if key in settings})
        judging = replace(judging, discount=judging.discount_for(data))
        others = {key: value for key, value in settings.items() if key not in ours}
        given = learner is not None and not isinstance(learner, str | type)  # it comes with its own discount
        usual = {} if given else {"discount": judging.discount}
        stages, notices = override(candidates.choose(data, learner), usual | others, kind)
        offline = [stage for stage in stages if isinstance(stage, Offline)]
        for stage in offline:
            candidates.check(stage.learner, kind)
        return cls(offline, judging, bfloat16, notices)

    def to_json(self) -> dict[str, Any]:
        plan = {"stages": describe(self.stages), "verdict": vars(self.judging), "bfloat16": self.bfloat16}
        return json.loads(json.dumps(plan))


def _round(
    rounds: Rounds,
    training: Dataset,
    held_out: Dataset,
    plan: _Plan,
    baseline: AnyPolicy | None,
    request: dict[str, Any],
    events: Events,
) -> Round:
    earlier, serving, seed = rounds.all, rounds.in_service, request["seed"]
    number, against = len(earlier) + 1, "the logging policy" if baseline is None else "the baseline"
    if serving:
        baseline, against = earlier[serving - 1].policy, f"round {serving}'s policy"
    trained = _train(plan, training, seed, events)
    _announce(events, "select", f"Ranking {len(trained)} candidates")
    ranked = candidates.rank(trained, training, plan.judging, seed, events)
    best: Policy = ranked[0][0].policy
    _announce(events, "verdict", f"Judging {ranked[0][0].name} against {against}")
    comparison = judge(best, held_out, baseline, against, plan.judging, seed, events)

    everything = Dataset(training.steps, [*training.ids, *held_out.ids])
    episodes, bar = len(everything.ids), AboveMean().bar(everything)
    record: dict[str, Any] = {
        "request": request,
        "comparison": comparison.to_json(),
        "candidates": [facts for _, facts in ranked],
        "data": {
            "episodes": episodes,
            "new": episodes - (earlier[-1].record["data"]["episodes"] if earlier else 0),
            "steps": everything.num_steps,
            "held_out": len(held_out.ids),
            "mean_return": bar if everything.complete.any() else None,
        },
        "notices": events.notices,
    }
    best.save(rounds.place(number) / POLICY)
    write_verdict(
        rounds.place(number) / REPORT,
        f"Round {number} of {rounds.folder.resolve().name}",
        comparison,
        best,
        held_out,
        action_names=rounds.header["reading"].get("action", ()),
        candidates=record["candidates"],
        history=[*(past.comparison for past in earlier), comparison],
        notices=events.notices,
    )
    return rounds.finish(number, record)


def _train(plan: _Plan, data: Dataset, seed: int, events: Events) -> list[candidates.Candidate]:
    """A learner that diverges leaves the snapshots from before, and the others go on."""
    trained: list[candidates.Candidate] = []
    for index, stage in enumerate(plan.stages):
        name = candidates.describe(stage)
        _announce(events, "offline", f"Training {name} for {stage.planned_updates:,} updates")
        try:
            for candidate in candidates.train(stage, data, [seed, 6, index], plan.bfloat16, events):
                trained.append(candidate)
        except RunError as error:
            if not trained and index == len(plan.stages) - 1:
                raise
            events.notice(f"{name} diverged, and was left out ({error})")
    return trained


def _announce(events: Events, stage: str, message: str) -> None:
    events.stage = stage
    events.emit("stage", message=message)
    if events.stopping:
        raise RunError("The round was stopped: its logs are kept, and the same call starts it again.")


def _load(data: Any, rounds: Rounds | None, options: dict[str, Any], folder: Path) -> list[LoadedDataset]:
    """Each source apart, so that one that is given twice can be told. The first settles the spaces."""
    several = isinstance(data, list | tuple) and not any(isinstance(row, Mapping) for row in data)
    sources = list(data) if several else [data]
    if not sources:
        raise InputError("There is no data to improve from: give a log, a folder of logs or a dataset.")
    if rounds:
        reading = rounds.header["reading"]
    else:
        whole = load_dataset(sources[0] if len(sources) == 1 else sources, **options)
        reading = whole.reading
    alone = not rounds and len(sources) == 1
    logs = [whole] if alone else [load_dataset(source, reading=reading, **options) for source in sources]
    for log in logs:
        _check_same_meaning(log.reading, reading, folder)
    _check_has_steps(logs)
    return logs


def _check_same_meaning(new: dict[str, Any], stored: dict[str, Any], folder: Path) -> None:
    for key in _BINDING if "reward" in new and "reward" in stored else ():
        if new.get(key) != stored.get(key):
            raise InputError(
                f"{folder} holds logs that were read with {key}={stored.get(key)!r}, and these have "
                f"{new.get(key)!r}: leave {key} out, or give all the logs to a new folder."
            )


def _check_has_steps(logs: Sequence[Dataset]) -> None:
    if not all(log.num_steps and transitions(log) for log in logs):
        raise InputError("A log holds no step whose outcome is known: leave it out, or wait for more rows.")
