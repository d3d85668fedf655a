import numpy as np
import pytest
from gymnasium.spaces import Discrete

from offbeat.data.dataset import Dataset
from offbeat.events import Events
from offbeat.learners.fqe import FQE
from offbeat.spaces import Spaces
from offbeat.verdict.fitting import Following
from offbeat.verdict.gains import Gains
from offbeat.verdict.proposals import propose


@pytest.mark.parametrize(("terminated", "worth"), [(False, -1 + 0.9 * 2), (True, -1)])
def test_values_carry_on_through_a_time_limit_and_stop_at_a_termination(terminated, worth):
    """One-step episodes. Action 1 costs 1 and leads to state 1, which pays 2; action 0 leads to state 0."""
    states, actions = np.resize([0, 0, 1, 1], 400), np.resize([0, 1], 400)
    observations = np.stack([states, actions], axis=1).ravel()
    data = Dataset.from_arrays(
        Spaces(Discrete(2), Discrete(2)),
        [observations],
        actions,
        2.0 * states - actions,
        np.ones(400, int),
        np.full(400, terminated),
    )
    gains = Gains(FQE(discount=0.9, hidden=(16,)), data, 1000, Events())
    gain = gains.of(propose(lambda observation: 1, data), [0])
    np.testing.assert_allclose(gain, worth * (1 - actions), atol=0.02)


def test_a_transition_runs_on_while_the_logs_follow_the_policy_and_never_past_an_end():
    data = Dataset.from_arrays(
        Spaces(Discrete(8), Discrete(2)),
        [np.arange(8)],
        np.array([0, 1, 0, 1, 1, 1]),
        np.array([1.0, 2, 4, 8, 16, 32]),
        np.array([4, 2]),
        np.array([True, False]),
        unseen=np.array([False, True]),
    )
    batch = Following(data, FQE(discount=0.5), np.ones(6, np.int32)).transitions(data.rows[:5])
    assert batch.reward.tolist() == [1 + 2 / 2, 2, 4 + 8 / 2, 8, 16]
    assert batch.discount.tolist() == [0.25, 0.5, 0, 0, 0.5]
    assert batch.next_observation.argmax(1).tolist() == [2, 2, 4, 4, 6]
    assert batch.action[0].tolist() == [0, 1, 0, 1, 1]
