"""A run's record: all that a report needs of it in one small file, with scores from fresh episodes."""

from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.statistics import rpsv
from offbeat.envs.copies import open_copies
from offbeat.envs.episodes import mean_info, play
from offbeat.evaluation import evaluate
from offbeat.policy.players import Player
from offbeat.run import SNAPSHOTS, Run
from offbeat.study.spec import Task

QUANTILES = np.linspace(0, 1, 41)
RANDOM_EPISODES_EACH = 5
"""A random policy plays this many times a run's episodes, as its score stands for all the seeds."""
_STREAM = 2**31 + 1


def run_record(run: Run, task: Task | None, horizon: int | None) -> dict[str, Any]:
    """Without a task nothing is played, and the record has no scores."""
    names, reports = run.header["names"], run.result["stages"]
    # Every method plays from the same starts, which no stage has seen.
    seed = int(np.random.default_rng([run.header["request"]["seed"], _STREAM]).integers(2**30))
    stages = [_stage(run, index, report) for index, report in enumerate(reports)]
    rounds = round_starts(names)
    ends = {at - 1 for at, name in enumerate(names) if name == "finetune" or at in rounds[1:]}
    record: dict[str, Any] = {"stages": stages, "rounds": rounds, "spent": run.spent}
    if task is not None:
        arguments: dict[str, Any] = {"env_args": task.env_args, "horizon": horizon}
        for index in sorted(end for end in ends if 0 <= end < len(stages)):
            policy = run.folder / SNAPSHOTS / f"{reports[index]['best']['name']}.policy"
            stages[index]["score"] = evaluate(policy, task.env, task.episodes, seed, **arguments).mean
        final = evaluate(run.policy, task.env, task.episodes, seed, **arguments)
        record |= {"score": final.mean, "returns": final.returns.tolist(), "info": final.info}
    curve = [[point["spent"], float(np.mean(point["returns"])), point["stage"]] for point in run.curve]
    return record | {"curve": curve, "winner": run.result["winner"], "notices": run.result["notices"]}


def round_starts(names: list[str]) -> list[int]:
    """The stages that begin rounds: a plan has rounds if it trains offline, or fine-tunes, more than once."""
    for kinds, least in ((("offline",), 2), (("online", "finetune"), 3)):
        if len(starts := [at for at, name in enumerate(names) if name in kinds]) >= least:
            return starts
    return []


def _stage(run: Run, index: int, report: dict[str, Any]) -> dict[str, Any]:
    steps = run.dataset.steps
    stage = {"name": report["stage"], "steps": report["steps"]}
    if own := [note for note in steps.notes if note["stage"] == index and "info" in note]:
        stage["info"] = mean_info(own)
    if "data" in report:
        data = Dataset(steps, report["data"]["episodes"])
        stage["data"] = {"steps": data.num_steps, "episodes": len(data.ids)}
        if len(scores := data.scores[data.complete]):
            quantiles = np.quantile(scores, QUANTILES).tolist()
            stage["data"] |= {"mean": float(scores.mean()), "rpsv": rpsv(scores), "quantiles": quantiles}
    return stage


def random_record(task: Task, horizon: int | None) -> dict[str, Any]:
    """The score of uniform actions, which is 0 on the normalised scale."""
    rng = np.random.default_rng(_STREAM)
    with open_copies(task.env, task.env_args, horizon) as (copies, description):
        spaces = description.spaces()
        player = Player(lambda _: spaces.action.decode(spaces.action.random(rng)), spaces)
        seeds = range(RANDOM_EPISODES_EACH * task.episodes)
        played = play(player, copies, description.limit(horizon), seeds, None)
    return {"score": played.mean, "returns": played.returns.tolist()}
