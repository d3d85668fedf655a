"""Trains d3rlpy's IQL or discrete CQL on a file from verdicts.py, and prints its mean true return."""

import sys

import d3rlpy
import gymnasium
import numpy as np

file, name, (updates, episodes, first_seed) = *sys.argv[1:3], map(int, sys.argv[3:])
env, data = gymnasium.make(name), d3rlpy.dataset.MDPDataset(**np.load(file))
scalers = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
d3rlpy.seed(0)
if isinstance(space := env.action_space, gymnasium.spaces.Box):
    scalers["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler(space.low, space.high)
    scalers["reward_scaler"] = d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)
    learner = d3rlpy.algos.IQLConfig(**scalers).create()
else:
    learner = d3rlpy.algos.DiscreteCQLConfig(**scalers).create()
learner.fit(data, updates, updates, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)

total = 0.0
for seed in range(first_seed, first_seed + episodes):
    observation, ended = env.reset(seed=seed)[0], False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(learner.predict(observation[None])[0])
        total, ended = total + float(reward), terminated or truncated
print(total / episodes)
