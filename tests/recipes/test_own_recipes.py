import pytest
from tiny_learners import TINY_IQL, TINY_SAC
from toys import policy_bytes, slide

import offbeat
from offbeat import Collect, Offline, Online, Repeat, Select
from offbeat.names import find
from offbeat.recipes.fingerprint import fingerprint

TOML = """
[[stage]]
type = "Online"
steps = "0.1k"
learner = { type = "SAC", hidden = [8], batch_size = 16 }

[[stage]]
type = "repeat"
rounds = 2
stages = [
    { type = "collect" },
    { type = "offline", updates = 50, learner = { type = "iql", hidden = [8], batch_size = 16 } },
    { type = "select", steps = 40 },
]
"""

LEARNER = """
from dataclasses import dataclass
from offbeat import SAC
import helping

@dataclass(frozen=True)
class Mine(SAC):
    def update(self, state, batch, key):
        # a comment
        return super().update(state, batch._replace(reward=helping.shaped(batch.reward) + 1), key)
"""


def test_a_toml_file_is_the_same_as_a_list(tmp_path):
    (tmp_path / "mine.toml").write_text(TOML, encoding="utf-8-sig", newline="\r\n")
    stages = [
        Online(TINY_SAC, steps=100),
        Repeat(2, [Collect(), Offline(TINY_IQL, updates=50), Select(steps=40)]),
    ]
    from_file = offbeat.train(slide, 281, tmp_path / "mine.toml", out=tmp_path / "file")
    assert [stage["steps"] for stage in from_file.result["stages"]] == [100, 50, 0, 40, 51, 0, 40]
    assert policy_bytes(from_file) == policy_bytes(offbeat.train(slide, 281, stages, out=tmp_path / "list"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("steps = 40", "step = 40", "did you mean 'steps'"),
        ('"iql"', '"iqll"', "did you mean 'iql'"),
        ("rounds = 2", "", "needs its rounds"),
        ("rounds = 2", "rounds = 0", "rounds must be"),
        ('type = "Online"', "", "needs a type"),
        ("[[stage]]", "[[stages]]", r"must hold a \[\[stage\]\]"),
        ("rounds = 2", "rounds 2", "line 9"),
    ],
)
def test_mistakes_in_a_file_are_named(tmp_path, old, new, words):
    (tmp_path / "mine.toml").write_text(TOML.replace(old, new))
    with pytest.raises(offbeat.InputError, match=words):
        offbeat.plan(slide, 281, tmp_path / "mine.toml")


def test_an_edited_learner_never_gets_the_old_result(tmp_path, monkeypatch):
    file, helper = tmp_path / "mine.py", "FACTOR = 2\ndef shaped(reward):\n    return FACTOR * reward"
    (tmp_path / "helping.py").write_text(helper)
    monkeypatch.syspath_prepend(tmp_path)

    def train(source):
        file.write_text(source)
        learner = {"type": f"{file}:Mine", "hidden": [8], "batch_size": 16}
        return offbeat.train(slide, 100, "sac", out=tmp_path / "run", settings={"online.learner": learner})

    first = policy_bytes(train(LEARNER))
    assert policy_bytes(train(LEARNER.replace("a comment", "other words"))) == first
    with pytest.raises(offbeat.InputError, match="other code"):
        train(LEARNER.replace("+ 1", "+ 2"))
    monkeypatch.setattr("helping.FACTOR", 3)
    with pytest.raises(offbeat.InputError, match="other code"):
        train(LEARNER)


PARTS = """
import functools
import equinox, jax

ACT = functools.partial(jax.nn.leaky_relu, negative_slope=0.25)
INIT = jax.nn.initializers.normal(0.5)

class Net(equinox.Module):
    size: int
    def __init__(self):
        self.size = 32

def learn():
    return ACT, INIT, Net()
"""


@pytest.mark.parametrize(("old", "new"), [("0.25", "0.75"), ("0.5", "0.1"), ("32", "64")])
def test_an_edit_to_a_constructor_or_a_configured_function_is_seen(tmp_path, old, new):
    def of(source):
        (tmp_path / "parts.py").write_text(source)
        return fingerprint(find(f"{tmp_path / 'parts.py'}:learn"))

    assert of(PARTS) == of("# a comment" + PARTS) != of(PARTS.replace(old, new))


@pytest.mark.parametrize("stages", [[TINY_SAC], Select(steps=40)], ids=["a learner", "no list"])
def test_a_repeat_of_anything_but_stages_is_refused(stages):
    with pytest.raises(offbeat.InputError, match="stage"):
        offbeat.plan(slide, 400, [Online(TINY_SAC), Repeat(2, stages)])


def test_discount_reaches_a_learner_that_replaces_the_recipes():
    settings = {"discount": 0.5, "offline.learner": "calql", "online.learner.discount": 0.7}
    online, offline, _ = offbeat.plan(slide, 5000, "iql-buffer", settings).stages
    assert (online.learner.discount, offline.learner.discount) == (0.7, 0.5)


def test_cql_suits_either_kind_of_action():
    plan = offbeat.plan("CartPole-v1", 400, [Online(offbeat.NormDQN()), Offline(offbeat.CQL())])
    assert plan.stages[1].learner == offbeat.DiscreteCQL()


@pytest.mark.parametrize(("budget", "names"), [(200, ["online"]), (10_000, ["online", "select"])])
def test_auto_validates_only_where_episodes_fit(budget, names):
    assert offbeat.plan("Pendulum-v1", budget).names == names


ANNOTATED = """
from dataclasses import dataclass
from offbeat import SAC

@dataclass(frozen=True)
class Mine(SAC):
    bonus: float = 1.0
    shaping: OnlyForTypeCheckers | None = None
"""


def test_a_class_with_settings_is_the_same_below_a_comment_and_in_another_file(tmp_path):
    def of(name, source):
        (tmp_path / name).write_text(source)
        return fingerprint(find(f"{tmp_path / name}:Mine"))

    assert of("a.py", ANNOTATED) == of("a.py", "# a comment\n" + ANNOTATED) == of("b.py", ANNOTATED)
    assert of("a.py", ANNOTATED) != of("a.py", ANNOTATED.replace("1.0", "2.0"))


@pytest.mark.parametrize("top", ["", "from __future__ import annotations"])
def test_an_annotation_that_cannot_be_resolved_spoils_no_other_setting(tmp_path, top):
    (tmp_path / "mine.py").write_text(top + ANNOTATED)
    settings = {"online.learner": f"{tmp_path / 'mine.py'}:Mine", "online.learner.bonus": "2k"}
    assert offbeat.plan(slide, 400, "sac", settings).stages[0].learner.bonus == 2000
