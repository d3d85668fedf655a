import jax
import numpy as np
import pytest
from logs import CONTINUOUS, logged, steer
from tiny_learners import TINY_IQL, TINY_PEX

from offbeat.data.dataset import Dataset
from offbeat.events import Events
from offbeat.learners.base import Saved
from offbeat.learners.scaled import Scaled
from offbeat.learners.trainer import Trainer, make_setup


def trainer(learner, data):
    setup = make_setup(data, horizon=10, bfloat16=False, online=False, updates=100)
    return Trainer(learner, setup, data, [0], 50, Events())


def distorted(data):
    observations = data.steps.observation[0] * np.float32(1e6) + np.float32(3e6)
    actions, rewards = data.steps.action[data.rows], 1e6 * data.steps.reward[data.rows] - 5e6
    return Dataset.from_arrays(CONTINUOUS, [observations], actions, rewards, data.lengths, data.terminated)


def test_huge_scales_and_a_constant_column_learn_the_same_policy():
    clean, actions = logged(steer(0.1, 0.6)), []
    for data in (clean, distorted(clean)):
        fit = trainer(Scaled(TINY_IQL, endings=0), data)
        fit.update(100)
        actions.append(fit.actor().act(data.steps.observation[0]))
    assert actions[0].std() > 0.05
    np.testing.assert_allclose(*actions, atol=1e-3)


def test_centring_lowers_every_value_alike_whether_or_not_a_step_terminates():
    learner = Scaled(TINY_IQL, endings=0.1)
    fit = trainer(learner, logged(steer(0.1, 0.6)))
    batch = fit.replay.transitions(np.array([1, 2]))._replace(discount=np.float32([0.99, 0]))
    values, after = fit.state.values, np.float32(-4)
    scaled = learner.scale(fit.state, batch).reward + batch.discount * values(after)
    assert values.mean != 0
    np.testing.assert_allclose(scaled, values(batch.reward + batch.discount * after), rtol=1e-4)


def test_a_learner_that_takes_over_keeps_the_earlier_scales():
    data = logged(steer(0.1, 0.6))
    earlier, later = trainer(Scaled(TINY_IQL), distorted(data)), trainer(Scaled(TINY_PEX), data)
    assert later.learner.builds_on == "IQL"
    later.take_over(Saved.of(earlier.state))
    x, actor = distorted(data).steps.observation[0], later.actor()
    np.testing.assert_allclose(actor.proposals[0].act(x), earlier.actor().act(x), atol=1e-6)
    inner = jax.tree.map(np.asarray, TINY_PEX.actor(later.state.inner))
    assert actor.act(x) == pytest.approx(inner.act(np.asarray(later.state.observations(x))), abs=1e-5)
