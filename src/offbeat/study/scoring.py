"""Final scores, from fresh and uncharged episodes."""

import functools
from typing import Any

import numpy as np

from offbeat.envs.copies import open_copies
from offbeat.envs.episodes import Evaluation, play
from offbeat.evaluation import evaluate
from offbeat.policy.players import Player
from offbeat.run import SNAPSHOTS, Run
from offbeat.study.record import describe_run
from offbeat.study.spec import Task

RANDOM_EPISODES_EACH = 5
"""A random policy plays this many times a run's episodes, as its score stands for all the seeds."""
_STREAM = 2**31 + 1


def run_record(run: Run, task: Task, horizon: int | None) -> dict[str, Any]:
    """Scores the winner, the policy that each round ends with, and the one before a last fine-tuning."""
    # Every method plays from the same starts, which no stage has seen.
    seed = int(np.random.default_rng([run.header["request"]["seed"], _STREAM]).integers(2**30))

    @functools.cache
    def played(snapshot: str) -> Evaluation:
        policy = run.folder / SNAPSHOTS / f"{snapshot}.policy"
        return evaluate(policy, task.env, task.episodes, seed, env_args=task.env_args, horizon=horizon)

    record = describe_run(run)
    stages, names = record["stages"], run.header["names"]
    for end in record["rounds"]:
        stages[end]["score"] = played(stages[end]["best"]["name"]).mean
    if names.count("finetune") == 1 and "offline" not in names[(start := names.index("finetune")) :]:
        record["before_finetuning"] = played(stages[start - 1]["best"]["name"]).mean
    final = played(run.result["winner"]["name"])
    scores = {"score": final.mean, "returns": final.returns.tolist(), "info": final.info}
    return record | scores | {"notices": run.result["notices"]}


def random_record(task: Task, horizon: int | None) -> dict[str, Any]:
    """The score of uniform actions, which is 0 on the normalised scale."""
    rng = np.random.default_rng(_STREAM)
    with open_copies(task.env, task.env_args, horizon) as (copies, description):
        spaces = description.spaces()
        player = Player(lambda _: spaces.action.decode(spaces.action.random(rng)), spaces)
        seeds = range(RANDOM_EPISODES_EACH * task.episodes)
        played = play(player, copies, description.limit(horizon), seeds, None)
    return {"score": played.mean, "returns": played.returns.tolist()}
