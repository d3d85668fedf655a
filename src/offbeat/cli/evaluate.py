import offbeat
from offbeat.cli import text
from offbeat.cli.log_options import LogOptions, given
from offbeat.summary import counted, number


def evaluate(
    policy: str,
    env: str,
    /,
    *,
    episodes: int = 10,
    seed: int = 0,
    envs: int = 1,
    env_args: text.EnvArgs = None,
    horizon: int | None = None,
    guard: str | None = None,
    unguarded: bool = False,
    video: str | None = None,
    baseline: str | None = None,
    settings: text.Settings = None,
    report: str | None = None,
    log: LogOptions | None = None,
    as_json: text.Json = False,
) -> None:
    """Score a policy on fresh episodes, or judge it on logs.

    Args:
        policy: A run's folder, a policy file, or file.py:function.
        env: A Gymnasium id, a task name, module:factory or file.py:factory; or logs.
        episodes: How many to play.
        seed: The first episode's; each next one adds 1.
        envs: How many copies of the environment to run, each in a process.
        horizon: The most steps in an episode. By default the environment's own limit, or else 1,000.
        guard: file.py:function from an observation and an action to the action that is allowed.
        unguarded: Run a policy that was trained behind a guard without one.
        video: An MP4 or GIF file to record the episodes in.
        baseline: With logs: the policy to beat, in place of the one that made them.
        report: With logs: an HTML file to explain the verdict in.
    """
    with text.only_results_on_stdout():
        result = offbeat.evaluate(
            policy,
            env,
            episodes,
            seed,
            envs=envs,
            env_args=text.env_args(env_args),
            horizon=horizon,
            guard=guard,
            unguarded=unguarded,
            video=video,
            baseline=baseline,
            settings=text.pairs(settings, "--set") or None,
            report=report,
            **given(log),
        )
    if as_json:
        text.show_json(result.to_json())
        return
    if hasattr(result, "verdict"):
        print(result.summary())
        return
    interval = " (95% interval {} to {})".format(*map(number, result.interval)) if result.interval else ""
    print(f"Mean return {number(result.mean)}{interval} over {counted(len(result.returns), 'episode')}")
    print(f"Worst {number(result.returns.min())}, best {number(result.returns.max())}, ", end="")
    print(f"mean length {number(result.lengths.mean())}")
    if guard:
        print(f"The guard changed {counted(result.interventions, 'action')}")
    if result.info:
        print()
        text.show_table(
            [
                {"info": name, **{f"mean {how}": number(value) for how, value in means.items()}}
                for name, means in result.info.items()
            ]
        )
