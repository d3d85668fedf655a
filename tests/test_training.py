"""`train`, from the outside: learning, spaces, and bad input."""

from dataclasses import dataclass

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from tiny_learners import TINY_IQL, TINY_PEX, TINY_SAC, tiny
from toys import Slide, slide, toward_zero

import offbeat
from offbeat import IQL, PEX, SAC, Offline, Online, Select

QUICK = {"hidden": (32, 32), "batch_size": 64, "learning_rate": 3e-3, "discount": 0.9}


def score(policy):
    return offbeat.evaluate(policy, slide, 30).mean


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_sac_learns(out, precision):
    run = offbeat.train(slide, 1500, [Online(SAC(**QUICK))], out=out, settings={"precision": precision})
    assert score(run.policy) > score(toward_zero) - 0.5


def test_iql_learns_from_random_steps(out):
    recipe = [Online(TINY_SAC, warmup=1500), Offline(IQL(**QUICK, inverse_temperature=10), updates=1000)]
    run = offbeat.train(slide, 1500, recipe, out=out)
    assert run.dataset.returns.mean() < -8
    assert score(run.policy) > score(toward_zero) - 1


class Odd(gymnasium.Env):
    """Has any spaces, and hands out one observation object that it overwrites."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space, self.shown = observation_space, action_space, []
        self.buffer = None

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        action *= 0
        return self._observe(), np.float32(1), False, self.steps == 5, {}

    def _observe(self):
        self.shown.append(self.observation_space.sample())
        if not isinstance(self.observation_space, Box):
            return self.shown[-1]
        self.buffer = self.shown[-1].copy() if self.buffer is None else self.buffer
        self.buffer[:] = self.shown[-1]
        return self.buffer


def test_nested_observations_and_odd_actions_keep_the_users_units(out):
    parts = Tuple([Discrete(3, start=-1), MultiDiscrete([2, 3], start=[5, 0]), MultiBinary([2, 2])])
    observations = Dict({"z": parts, "a": Box(-1e3, 1e3, (2, 2), np.float64), "s": Box(0, 1, ())})
    actions = Box(np.array([[0, 7], [-3, 0.1]]), np.array([[100, 7], [-2, 0.3]]), dtype=np.float64)
    env = Odd(observations, actions)
    run = offbeat.train(env, 40, [Online(TINY_SAC)], out=out)
    episode = run.dataset.episodes[0]
    assert np.array_equal(episode.observations["z"][1], [shown["z"][1] for shown in env.shown[:6]])
    assert all(actions.contains(action) for action in episode.actions)
    policy = offbeat.load_policy(out)
    assert actions.contains(policy(dict(reversed(env.shown[0].items()))))
    assert np.allclose(policy(episode.observations), [policy(shown) for shown in env.shown[:6]], atol=1e-3)


def test_arrays_are_copied_on_receipt(out):
    env = Odd(Box(-5, 5, (2,)), Box(-1, 1, (1,)))
    episode = offbeat.train(env, 40, [Online(TINY_SAC)], out=out).dataset.episodes[0]
    assert np.array_equal(episode.observations, env.shown[:6])
    assert episode.actions.all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"env": "Pendulum-v9"}, "did you mean 'Pendulum-v1'"),
        ({"env": 3}, "give a name, a factory"),
        ({"env": lambda: None}, "must return a gymnasium.Env"),
        ({"env": Odd(Box(0, 1), Box(-np.inf, 1))}, "unbounded"),
        ({"env": Odd(Text(3), Box(0, 1))}, "not supported"),
        ({"env": Odd(Box(0, 1), Discrete(2)), "recipe": "sac"}, "SAC takes continuous actions"),
        ({"env": Slide(), "envs": 2}, "live environment"),
        ({"recipe": "iql-bufer"}, "did you mean 'iql-buffer'"),
        ({"recipe": [TINY_SAC]}, "not a stage"),
        ({"recipe": [Select()]}, "no policy yet"),
        ({"recipe": [Offline(TINY_IQL)]}, "no 'all' data"),
        ({"recipe": [Online(TINY_PEX)]}, "takes over from IQL"),
        (
            {"recipe": [Online(TINY_SAC, steps=50), Offline(TINY_IQL), Online(PEX(hidden=(4,)))]},
            "same settings",
        ),
        ({"settings": {"offline.update": 5}}, "did you mean 'offline.updates'"),
        ({"settings": {"discount": 1.5}}, "discount must be a number from 0 to 1"),
        ({"budget": 30}, "too small.*give it 2[0-9]0 or more"),
        ({"budget": "lots"}, "budget must be a whole number"),
        ({"budget": -5}, "above 0"),
        ({"budget": 10**12}, "the most is"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_refused_before_any_step(out, arguments, words):
    with pytest.raises(offbeat.InputError, match=words):
        offbeat.train(**{"env": slide, "budget": 1000, "recipe": "iql-buffer", "out": out} | arguments)
    assert not (out / "run.json").exists()


@dataclass(frozen=True)
class Diverging(SAC):
    def update(self, state, batch, key):
        state, metrics = super().update(state, batch, key)
        return state, metrics | {"critic_loss": jnp.where(state.policy.count > 50, jnp.nan, 0)}


def test_a_nan_loss_stops_the_run_and_keeps_the_steps(out):
    env = Slide()
    with pytest.raises(offbeat.RunError, match="Diverging's critic_loss became NaN"):
        offbeat.train(env, 500, [Online(Diverging(hidden=(8,), batch_size=16))], out=out)
    assert offbeat.Run(out).dataset.num_steps == env.calls
    assert not (out / "policy").exists()


def test_events_follow_the_run(out):
    events = []
    run = offbeat.train(
        slide, 600, "iql-buffer", out=out, settings=tiny("iql-buffer"), on_event=events.append
    )
    assert [event.stage for event in events if event.kind == "stage"] == ["online", "offline", "select"]
    assert events[-1].spent == sum(run.spent.values())
    assert events[-1].updates == events[-1].planned_updates == (545 - 60) + 545 // 2
    returns = [event.metrics["return"] for event in events if event.kind == "episode"]
    assert returns == pytest.approx(run.dataset.returns[run.dataset.complete])
    assert "biased upward" in run.summary()


def test_an_untrained_winner_is_called_out(out):
    recipe = [Online(TINY_SAC, steps=100), Offline(TINY_IQL, updates=0)]
    assert "untrained" in offbeat.train(slide, 100, recipe, out=out).summary()


def test_tensorboard_gets_returns_and_losses(out):
    offbeat.train(slide, 100, [Online(TINY_SAC)], out=out, tensorboard=True)
    (file,) = (out / "tensorboard").iterdir()
    assert b"online/return" in file.read_bytes()
    assert b"online/critic_loss" in file.read_bytes()
