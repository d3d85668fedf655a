import sys

import offbeat
from offbeat.cli import text


def train(
    env: str,
    /,
    *,
    budget: str,
    recipe: str = "auto",
    seed: int = 0,
    out: str | None = None,
    settings: text.Settings = None,
    envs: int = 1,
    env_args: text.EnvArgs = None,
    data: str | None = None,
    start: str | None = None,
    baseline: str | None = None,
    guard: str | None = None,
    monitor: str | None = None,
    monitor_episodes: int = 10,
    tensorboard: bool = False,
    keep_snapshots: bool = False,
    dry_run: bool = False,
    as_json: text.Json = False,
) -> None:
    """Train a policy within a hard budget of steps. The same command resumes.

    Args:
        env: A Gymnasium id, a task name, module:factory or file.py:factory.
        budget: The most calls of env.step, such as 100k or 1.5M.
        recipe: A name that the recipes command lists, or a TOML file.
        seed: The same seed gives the same policy on the same machine.
        out: The run's folder; by default one under runs/.
        envs: How many copies of the environment to run, each in a process.
        data: An earlier run or a dataset, whose episodes come free of charge.
        start: A finished run whose learner to take over.
        baseline: Today's controller, as file.py:function or a policy's path.
        guard: file.py:function from an observation and an action to the action that is allowed.
        monitor: Score the policy every this many steps, uncharged.
        monitor_episodes: How many episodes each such score takes.
        tensorboard: Write returns and losses to the run's tensorboard folder.
        keep_snapshots: Keep the losing candidates' files when the run ends.
        dry_run: Print the plan, and spend nothing.
    """
    from offbeat.cli.progress import ProgressBar

    chosen, arguments = text.pairs(settings, "--set"), text.env_args(env_args)
    if dry_run:
        with text.only_results_on_stdout():
            plan = offbeat.plan(
                env, budget, recipe, chosen, env_args=arguments, data=data, start=start, baseline=baseline
            )
        for notice in plan.notices:
            print(notice, file=sys.stderr)
        (text.show_json if as_json else text.show_table)(plan.rows())
        return
    with text.only_results_on_stdout(), ProgressBar() as bar:
        run = offbeat.train(
            env,
            budget,
            recipe,
            seed,
            out,
            chosen,
            envs=envs,
            env_args=arguments,
            data=data,
            start=start,
            baseline=baseline,
            guard=guard,
            on_event=bar,
            monitor=monitor,
            monitor_episodes=monitor_episodes,
            tensorboard=tensorboard,
            keep_snapshots=keep_snapshots,
        )
    if as_json:
        text.show_json(run.to_json())
    else:
        print(run.summary())
