"""Logs written by hand, for the tests of reading them."""

import textwrap

import numpy as np
import pytest

from offbeat import InputError, load_dataset
from offbeat.data.steps import UNSEEN


def save(folder, text, name="log.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(textwrap.dedent(text).lstrip("\n").encode(encoding))
    return path


def columns(**named):
    """Enough of a log to load: what is not given counts up."""
    count = np.arange(len(next(iter(named.values()))))
    return {"obs": count * 1.0, "action": count / 8, "reward": count + 1.0} | named


def seen(data):
    """The observations of each episode, which here are one number a row."""
    return [episode.observations.ravel().tolist() for episode in data.episodes]


def unseen(data):
    """Whether each episode's last observation is only a stand-in."""
    return (data.steps.flags[data.rows[data.starts + data.lengths - 1]] & UNSEEN > 0).tolist()


def content(data):
    """All that a learner is given, as lists."""
    return {
        "observations": [column.tolist() for column in data.steps.observations(data.rows)],
        "before": [column.tolist() for column in data.steps.observations(data.steps.previous[data.rows])],
        "actions": data.steps.action[data.rows].tolist(),
        "rewards": data.steps.reward[data.rows].tolist(),
        "lengths": data.lengths.tolist(),
        "terminated": data.terminated.tolist(),
        "complete": data.complete.tolist(),
        "unseen": unseen(data),
    }


def refusal(source, **options):
    with pytest.raises(InputError) as error:
        load_dataset(source, **options)
    return str(error.value)
