"""offbeat through its public interface, with the environment, the meter and the journal's writes included."""

import itertools
import os
import resource
import time

import gymnasium
import numpy as np
from harness import Stopwatch, answer, calls_a_second

import offbeat

HOPPER, PONG = "Hopper-v5", "ALE/Pong-v5"
BUDGET = 1_000_000
"""More than any timing reaches: the stopwatch ends the run."""


def rate(watch, stage, kind, count, recipe, env=HOPPER, **options):
    """How fast the events' `count` rises in one stage, read at each event of one kind."""

    def on_event(event):
        return watch.tick(getattr(event, count)) if (event.stage, event.kind) == (stage, kind) else None

    offbeat.train(env, BUDGET, recipe=recipe, out="run", on_event=on_event, **options)
    return watch.rate


def brief_sac():
    """Leaves some data and a policy for the stage that is timed."""
    return offbeat.Online(offbeat.SAC(), steps=2_000, warmup=1_920)


def sac(seconds, precision):
    settings = {"precision": precision, "online.warmup": 260}
    return rate(Stopwatch(seconds, skip=3), "online", "updates", "spent", "sac", settings=settings)


def offline(seconds, precision, learner):
    recipe = [brief_sac(), offbeat.Offline(getattr(offbeat, learner)(), updates=500_000)]
    return rate(
        Stopwatch(seconds), "offline", "updates", "updates", recipe, settings={"precision": precision}
    )


def finetune(seconds, precision, learner):
    recipe = [
        brief_sac(),
        offbeat.Offline(offbeat.IQL(), updates=50),
        offbeat.Online(getattr(offbeat, learner)()),
    ]
    watch = Stopwatch(seconds, skip=3)
    return rate(watch, "finetune", "updates", "spent", recipe, settings={"precision": precision})


def select(seconds):
    recipe = [brief_sac(), offbeat.Select(steps=800_000, episodes=200)]
    return rate(Stopwatch(seconds, skip=3), "select", "episode", "spent", recipe)


def collect(seconds):
    recipe = [brief_sac(), offbeat.Collect(steps=800_000)]
    return rate(Stopwatch(seconds, skip=3), "collect", "episode", "spent", recipe)


def dqn(seconds):
    recipe = [offbeat.Online(offbeat.Rainbow.dqn(), warmup=256, block=64)]
    return rate(Stopwatch(seconds, skip=3), "online", "updates", "spent", recipe, "CartPole-v1")


def on_pong(updates):
    """An offline stage of discrete CQL, and a few random steps for it."""
    data = offbeat.collect(lambda _: 0, PONG, 300, "data", noise=1)
    return offbeat.Offline(offbeat.DiscreteCQL(batch_size=32), updates=updates), data


def atari_cql(seconds):
    stage, data = on_pong(500_000)
    return rate(Stopwatch(seconds, skip=3), "offline", "updates", "updates", [stage], PONG, data=data)


def atari_collect(seconds):
    stage, data = on_pong(1)
    return rate(
        Stopwatch(seconds), "collect", "episode", "spent", [stage, offbeat.Collect()], PONG, data=data
    )


def atari_bare(seconds):
    """Steps a second, where a step is four frames of the emulator and one pass of the same network."""
    stage, data = on_pong(1)
    actor = offbeat.train(PONG, 1, [stage], out="run", data=data).policy.actor
    pixels = data.episodes[0].observations[-1].reshape(-1)
    emulator = offbeat.make_env(PONG).unwrapped.ale
    actions = emulator.getMinimalActionSet()

    def step():
        action = actions[actor.act(pixels)]
        for _ in range(4):
            emulator.act(action)
        if emulator.game_over():
            emulator.reset_game()

    return calls_a_second(step, seconds, skip=20)


class Sleepy(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.05)
        return self.env.step(action)


def copies(seconds, envs):
    def make():
        return Sleepy(gymnasium.make("Pendulum-v1"))

    options = {"envs": envs, "settings": {"online.warmup": envs}}
    return rate(Stopwatch(seconds), "online", "updates", "spent", "sac", make, **options)


class Timed(gymnasium.Wrapper):
    """Notes when each step of an episode begins and ends."""

    def __init__(self, sleep=0):
        super().__init__(gymnasium.make("Pendulum-v1"))
        self.sleep, self.episodes = sleep, []

    def reset(self, **arguments):
        self.episodes.append([])
        return self.env.reset(**arguments)

    def step(self, action):
        start = time.perf_counter()
        if self.sleep:
            time.sleep(self.sleep)
        answer = self.env.step(action)
        self.episodes[-1].append((start, time.perf_counter()))
        return answer


def between_steps(seconds):
    """The 99.9th percentile, in microseconds, of the time from one step's end to the next one's start."""
    rig, settings = Timed(), {"online.block": "episode", "online.updates_per_step": 0.05}
    offbeat.train(rig, round(seconds * 7_000), out="run", settings=settings, guard=lambda _, action: action)
    gaps = [later[0] - earlier[1] for steps in rig.episodes for earlier, later in itertools.pairwise(steps)]
    return 1e6 * np.percentile(gaps, 99.9)


def slow_simulator(seconds):
    """How much longer, in per cent, the steps after the warm-up take than the simulator's part of them."""
    rig, steps = Timed(sleep=0.02), 60 + round(seconds * 200)
    offbeat.train(rig, steps, [offbeat.Online(offbeat.NormSAC(), warmup=20, updates_per_step=2)], out="run")
    starts, ends = np.concatenate(rig.episodes)[40:].T
    return 100 * ((ends[-1] - starts[0]) / (ends - starts).sum() - 1)


def startup(seconds, recipe):
    """Seconds from the launch of this process. The warm-up is cut to one block, which is counted."""
    times = []

    def on_event(event):
        if event.kind == "updates":
            times.append(time.monotonic())
        return not times

    offbeat.train(
        HOPPER, 110_000, recipe=recipe, out="run", settings={"online.warmup": 20}, on_event=on_event
    )
    return times[0] - float(os.environ["LAUNCHED_AT"])


def act(seconds):
    """Microseconds for one observation, with a policy loaded from its file."""
    offbeat.train(HOPPER, 2_000, recipe=[brief_sac()], out="run")
    policy = offbeat.load_policy("run")
    observation, _ = offbeat.make_env(HOPPER).reset(seed=0)

    def hundred_calls():
        for _ in range(100):
            policy(observation)

    return 1e6 / (100 * calls_a_second(hundred_calls, seconds / 3, skip=1))


def memory(seconds, steps):
    """Peak resident megabytes, the journal's mapped pages included."""
    settings = {"online.updates_per_step": 0.01, "online.block": 100}
    offbeat.train(HOPPER, steps, recipe="sac", out="run", settings=settings)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    answer(globals())
