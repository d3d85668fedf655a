"""d3rlpy's sampling and updates, without the logging of its `fit`."""

import os

import d3rlpy
import numpy as np
import torch
from harness import answer, calls_a_second

STEPS, EPISODE = 2_000, 25


def updates_a_second(config, data, seconds):
    learner = config.create(device="cpu:0")
    learner.build_with_dataset(data)
    return calls_a_second(lambda: learner.update(data.sample_transition_batch(config.batch_size)), seconds, 3)


def hopper_shaped():
    """Random numbers, in episodes about as long as those of random actions on Hopper."""
    rng = np.random.default_rng(0)
    return d3rlpy.dataset.MDPDataset(
        observations=rng.normal(size=(STEPS, 11)).astype(np.float32),
        actions=rng.uniform(-1, 1, (STEPS, 3)).astype(np.float32),
        rewards=rng.random(STEPS, np.float32),
        terminals=np.arange(1, STEPS + 1) % EPISODE == 0,
    )


def sizes(*networks):
    encoder = d3rlpy.models.VectorEncoderFactory([256, 256])
    return {"batch_size": 256, "n_critics": 2, **{f"{name}_encoder_factory": encoder for name in networks}}


def iql(seconds):
    config = d3rlpy.algos.IQLConfig(**sizes("actor", "critic", "value"))
    return updates_a_second(config, hopper_shaped(), seconds)


def calql(seconds):
    # A rate of 0 turns off the Lagrange multiplier, as ours is by default.
    config = d3rlpy.algos.CalQLConfig(
        **sizes("actor", "critic"), n_action_samples=10, max_q_backup=True, alpha_learning_rate=0.0
    )
    return updates_a_second(config, hopper_shaped(), seconds)


def atari_cql(seconds):
    """Random frames, each stored once and stacked when drawn, with Pong's six actions."""
    rng = np.random.default_rng(0)
    data = d3rlpy.dataset.MDPDataset(
        observations=rng.integers(256, size=(STEPS, 1, 84, 84), dtype=np.uint8),
        actions=rng.integers(6, size=STEPS),
        rewards=rng.random(STEPS, np.float32),
        terminals=np.arange(1, STEPS + 1) % 500 == 0,
        transition_picker=d3rlpy.dataset.FrameStackTransitionPicker(n_frames=4),
    )
    config = d3rlpy.algos.DiscreteCQLConfig(
        batch_size=32,
        q_func_factory=d3rlpy.models.QRQFunctionFactory(n_quantiles=200),
        observation_scaler=d3rlpy.preprocessing.PixelObservationScaler(),
    )
    return updates_a_second(config, data, seconds)


if __name__ == "__main__":
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    d3rlpy.seed(0)
    answer(globals())
