import pytest
from tables import refusal, seen, unseen

from offbeat import load_dataset

LOG = {"temp": [20, 23, 19], "Power (kW)": [1, 2, 4], "cost": [5, 6, 7], "action": ["heat", "off", "heat"]}


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("Power (kW)", [1, 2, 4]),
        ("-cost", [-5, -6, -7]),
        ("-abs(next.temp - 21) - 0.5 * `Power (kW)`", [-2.5, -3]),
        ("next_temp - TEMP", [3, -4]),
        ("-(temp - 21)^2", [-1, -4, -4]),
        ("(action == 'heat') * cost", [5, 0, 7]),
        ("1 if 19 < temp < 22 and not cost > 5 else -1", [1, -1, -1]),
        ("max(temp - 20, 0) + clip(cost, 0, 6)", [5, 9, 6]),
    ],
)
def test_rewards(reward, expected):
    assert load_dataset(LOG, reward=reward).episodes[0].rewards.tolist() == expected


def test_the_next_row_is_never_another_episodes_and_it_says_which_row():
    log = {
        "episode": [0, 0, 0, 1, 1],
        "obs": [1, 2, 3, 4, 5],
        "action": [0, 1, 0, 1, 0],
        "terminated": [0, 0, 1, 0, 0],
    }
    data = load_dataset(log, reward="next.obs")
    assert data.returns.tolist() == [5, 5] and data.terminated.tolist() == [True, False]
    assert seen(data) == [[1, 2, 3], [4, 5]] and unseen(data) == [False, False]
    assert "from the row after the action" in data.describe()
    assert "from the action's own row" in load_dataset(log, reward="obs * 2").describe()


def test_a_word_that_never_occurs_is_noticed():
    assert "'Heat', which no row holds" in load_dataset(LOG, reward="action == 'Heat'").notices[0]


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        ("tmep * 2", "did you mean 'temp'"),
        ("temp +", "neither a column nor a formula"),
        ("action * 2", "uses text as a number"),
        ("print(temp)", "cannot use print(temp)"),
        ("temp.real", "cannot use temp.real"),
        ("abs(temp, cost)", "cannot be worked out"),
        ("1 / (temp - 23)", "row 1"),
    ],
)
def test_a_bad_reward_names_the_cause(reward, cause):
    assert cause in refusal(LOG, reward=reward)
