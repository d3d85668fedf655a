"""What the runs of a study have in common is computed once, and changes no bit. The jobs run in-process."""

from dataclasses import dataclass, replace

import cloudpickle
import jax.numpy as jnp
import numpy as np
import pytest
from tiny_learners import SMALL, TINY_SAC, tiny
from toys import policy_bytes, slide

import offbeat
from offbeat.learners.trainer import Trainer
from offbeat.stages import snapshots
from offbeat.study.jobs import build_graph
from offbeat.study.sharing import trace, trunk_of
from offbeat.study.spec import load_study
from offbeat.study.work import work


def method(recipe, budget, label=None, **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    settings = {**tiny(recipe), "online.warmup": 40, **settings}
    return {"recipe": recipe, "budget": budget, "label": label or f"{recipe}@{budget}", "settings": settings}


def study(*methods, **more):
    task = {"env": slide, "env_args": {"length": 7, "ragged": True, **more.pop("env_args", {})}}
    common = {"tasks": [task], "seeds": 1, "episodes": 2, "monitor": 100, "monitor_episodes": 1}
    return load_study({**common, "method": list(methods), **more})


BUFFER = {"online__steps": 200, "select__steps": 80, "offline__updates": 200, "offline__snapshots": 4}
METHODS = [
    method("sac", 400),
    method("sac", 333),  # ends inside a block
    method("sac-val", 300, select__steps=80),
    method("iql-buffer", 280, **BUFFER),
    method("iql-buffer", 200, **{**BUFFER, "select__steps": 0, "offline__snapshots": 1}),
    method("iql-buffer-ft", 340, **BUFFER),
]


@pytest.fixture
def updates(monkeypatch):
    """How many updates each class of learner has made."""
    counts, update = {}, Trainer.update

    def counted(self, count):
        counts[type(self.learner).__name__] = counts.get(type(self.learner).__name__, 0) + max(count, 0)
        update(self, count)

    monkeypatch.setattr(Trainer, "update", counted)
    return counts


def do(job):
    return work(cloudpickle.dumps(replace(job, after=[])))


def run_here(spec, out):
    graph = build_graph(spec, out)
    return graph, list(map(do, graph.pending))


@pytest.fixture(scope="module")
def separate(tmp_path_factory):
    """One folder for the separate runs, so that each is made once."""
    return tmp_path_factory.mktemp("separate")


def assert_same_as_separate(cell, separate):
    task, settings = cell.task, cell.method.settings
    folder = separate / f"{cell.method.label}-{task.monitor}"
    alone = offbeat.train(
        *(slide, cell.method.budget, cell.method.recipe, cell.seed, folder, settings),
        env_args={"length": 7, "ragged": True},
        monitor=task.monitor,
        monitor_episodes=task.monitor_episodes,
    )
    shared = offbeat.Run(cell.job.folder)
    assert policy_bytes(shared) == policy_bytes(alone)
    assert shared.spent == alone.spent
    assert shared.curve == alone.curve
    assert shared.result["stages"] == alone.result["stages"]
    ours, theirs = shared.dataset.steps, alone.dataset.steps
    assert ours.notes == theirs.notes
    assert ours.size == theirs.size
    for name in ("observation-0", "episode", "flags"):
        assert np.array_equal(ours.columns[name][: ours.size], theirs.columns[name][: theirs.size])


def test_shared_runs_make_each_update_once_and_equal_separate_ones(tmp_path, updates, separate):
    graph, failures = run_here(study(*METHODS), tmp_path / "study")
    assert not any(failures)
    finetuning = offbeat.Run(graph.cells[-1].job.folder).spent["finetune"]
    assert updates == {"SAC": (400 - 40) + (333 - 320), "IQL": 200 + finetuning}
    for cell in graph.cells:
        assert_same_as_separate(cell, separate)


def test_an_extended_study_computes_only_what_is_new(tmp_path, updates, separate):
    run_here(study(METHODS[0], METHODS[3]), tmp_path)
    assert build_graph(study(METHODS[0], METHODS[3]), tmp_path).pending == []

    updates.clear()
    longer = study(METHODS[0], METHODS[3], METHODS[5], method("sac", 500))
    graph, failures = run_here(longer, tmp_path)
    assert not any(failures)
    assert updates == {"SAC": 500 - 380, "IQL": 60}  # from the last snapshot before the cut episode
    for cell in graph.cells[2:]:
        assert_same_as_separate(cell, separate)

    updates.clear()
    graph, _ = run_here(study(method("sac", 260)), tmp_path)
    assert updates == {"SAC": 260 - 200}
    assert_same_as_separate(graph.cells[0], separate)

    assert {job.seed for job in build_graph(study(METHODS[0], seeds=2), tmp_path).pending} == {1}


def test_a_study_takes_later_stages_from_another_in_its_folder(tmp_path, updates, separate):
    run_here(study(METHODS[3]), tmp_path)
    updates.clear()
    graph, failures = run_here(study(METHODS[5]), tmp_path)
    assert not any(failures)
    assert updates == {"IQL": 60}
    assert_same_as_separate(graph.cells[0], separate)


@pytest.mark.parametrize("call", [150, 200, 230, 280])
def test_a_cut_episode_is_retaken(tmp_path, monkeypatch, separate, call):
    monkeypatch.setattr(snapshots, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    spec = study(METHODS[5], monitor=0, env_args={"tally": str(tmp_path / "tally"), "fault": "raise"})
    task = replace(spec.tasks[0], env_args={**spec.tasks[0].env_args, "at": (call,)})
    graph = build_graph(replace(spec, tasks=(task,)), tmp_path / "study")
    failures = []
    for job in (job for job in graph.pending if job.stages):
        while failure := do(job):
            failures.append(failure)
    assert len(failures) == 1
    assert "the rig is gone" in failures[0]
    assert_same_as_separate(graph.cells[0], separate)


def test_an_edit_to_an_environments_file_matters_only_if_its_code_changes(tmp_path, updates):
    def edit(length, comment):
        source = f"import toys  # {comment}\ndef make():\n    return toys.slide({length})\n"
        (tmp_path / "plant.py").write_text(source)

    def spec(**more):
        return study(method("sac", 60), tasks=[f"{tmp_path / 'plant.py'}:make"], monitor=0, **more)

    edit(7, "first")
    jobs = build_graph(spec(), tmp_path / "study").pending
    edit(8, "first")
    assert all("not the code that this study began with" in do(job) for job in jobs)
    edit(7, "second")
    assert not any(map(do, jobs))
    edit(7, "third")
    assert run_here(spec(episodes=3), tmp_path / "study")[1] == [None, None]
    assert updates == {"SAC": 20}


@dataclass(frozen=True, kw_only=True)
class Scheduled(offbeat.SAC):
    def init(self, key, setup):
        state = super().init(key, setup)
        cooler = state.log_temperature.weights - jnp.minimum(setup.updates, 1000) / 1000
        return state._replace(log_temperature=type(state.log_temperature).of(cooler))


def test_only_a_stage_that_ignores_its_length_has_a_trunk():
    spaces = offbeat.spaces.Spaces(slide().observation_space, slide().action_space)
    stage = offbeat.Online(TINY_SAC, steps=100, warmup=20, snapshots=1)
    assert trunk_of(stage, spaces) == trunk_of(replace(stage, steps=300, snapshots=3), spaces) is not None
    assert trunk_of(stage, spaces) != trunk_of(replace(stage, warmup=40), spaces)
    assert trunk_of(replace(stage, learner=Scheduled(**SMALL)), spaces) is None
    assert trunk_of(replace(stage, block="episode"), spaces) is None


def test_offline_stages_are_the_same_only_if_their_snapshots_split_no_call():
    spaces = offbeat.spaces.Spaces(slide().observation_space, slide().action_space)

    def traced(snapshots):
        return trace(
            [offbeat.Offline(TINY_SAC, updates=200, snapshots=snapshots), offbeat.Select(steps=9)], spaces
        )

    assert traced(1)[0] == traced(4)[0] != traced(3)[0]
    assert traced(1)[1] != traced(4)[1]


def test_a_part_of_a_study_leaves_the_rest_for_later(tmp_path):
    tasks = [{"env": slide, "env_args": {"length": [5, 6]}}]
    spec = load_study({"tasks": tasks, "seeds": 3, "method": METHODS[:1]})
    graph = build_graph(spec, tmp_path, ["slide length=6"], [2])
    assert {(job.task.label, job.seed) for job in graph.pending if job.stages} == {("slide length=6", 2)}
    assert len(graph.cells) == 6
    with pytest.raises(offbeat.InputError, match="no seed 3"):
        build_graph(spec, tmp_path, seeds=[3])
