"""Stable-Baselines3 and SBX, which share an interface."""

import importlib
import os

import torch
from harness import Stopwatch, answer
from stable_baselines3.common.callbacks import BaseCallback

MODULES = {"sb3": "stable_baselines3", "sbx": "sbx"}
WARMUP = 256


class Timing(BaseCallback):
    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def _on_rollout_end(self):
        # Acting has waited for the previous block's updates, so none is in flight.
        if self.num_timesteps > WARMUP:
            self.watch.tick(self.num_timesteps)

    def _on_step(self):
        return self.watch.running


def sac(seconds, peer, block):
    return steps_a_second(seconds, peer, block, "SAC", "Hopper-v5", width=256, batch_size=256)


def dqn(seconds, peer, block):
    options = {"target_update_interval": 100, "learning_rate": 1e-3, "exploration_fraction": 0.005}
    return steps_a_second(seconds, peer, block, "DQN", "CartPole-v1", width=128, batch_size=64, **options)


def steps_a_second(seconds, peer, block, learner, env, width, **options):
    """Taking `block` steps and then as many updates."""
    model = getattr(importlib.import_module(MODULES[peer]), learner)(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [width, width]},
        learning_starts=WARMUP,
        train_freq=block,
        gradient_steps=block,
        seed=0,
        device="cpu",
        **options,
    )
    watch = Stopwatch(seconds, skip=2)
    model.learn(1_000_000, callback=Timing(watch), log_interval=None)
    return watch.rate


if __name__ == "__main__":
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    answer(globals())
