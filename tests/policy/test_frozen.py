import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box

from offbeat import InputError, Policy, load_policy
from offbeat.folder import read_arrays, write_arrays
from offbeat.policy.actors import Gaussian
from offbeat.policy.layers import Dense
from offbeat.spaces import Spaces


@pytest.fixture
def file(tmp_path):
    layer = Dense(np.array([[0.5], [0.25]], np.float32), np.zeros(1, np.float32))
    Policy(Spaces(Box(-9, 9, (2,)), Box(0, 100)), Gaussian((layer,))).save(tmp_path / "policy")
    return tmp_path / "policy"


def test_a_loaded_policy_acts_in_the_users_units(file):
    assert load_policy(file.parent)([1, -1]) == [62.5]
    assert load_policy(file)([[1, -1], [9, 9]]).tolist() == [[62.5], [100]]


def test_loading_and_acting_need_no_jax(file):
    program = (
        f"import offbeat, sys; offbeat.load_policy({str(file)!r})([0, 0]); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("observation", [[np.nan, 0], [1, 2, 3], None])
def test_a_bad_observation_gives_no_action(file, observation):
    with pytest.raises(InputError, match="cannot act"):
        load_policy(file)(observation)


def test_only_the_closed_set_of_parts_is_loaded(file):
    header, arrays = read_arrays(file)
    write_arrays(file, header | {"actor": {"type": "os.system"}}, arrays)
    with pytest.raises(InputError, match="holds no policy"):
        load_policy(file)


def test_cut_and_missing_files_are_named(file):
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        load_policy(file)
    with pytest.raises(InputError, match="no policy at"):
        load_policy(file.parent / "absent")
