import offbeat
from offbeat.cli import text
from offbeat.errors import InputError
from offbeat.summary import counted, number


def collect(
    policy: str,
    env: str,
    /,
    *,
    steps: str,
    out: str,
    seed: int = 0,
    noise: float = 0.0,
    explorer: str | None = None,
    explorer_arg: list[str] | None = None,
    data: str | None = None,
    envs: int = 1,
    env_args: text.EnvArgs = None,
    horizon: int | None = None,
    guard: str | None = None,
    unguarded: bool = False,
    restarts: int | None = None,
    timeout: float | None = None,
    as_json: text.Json = False,
) -> None:
    """Record a policy's episodes as a dataset, within a hard budget of steps. The same command resumes.

    Args:
        policy: A run's folder, a policy file, or file.py:function.
        env: A Gymnasium id, a task name, module:factory or file.py:factory.
        steps: How many calls of env.step, such as 100k.
        out: A new folder for the dataset.
        seed: The same seed gives the same episodes.
        noise: Gaussian, in half-ranges of the action; for discrete actions, the chance of a uniform one.
        explorer: least-seen, random, thompson or file.py:Class.
        explorer_arg: KEY=VALUE for the explorer, such as epsilon=0.1.
        data: An earlier run or a dataset, for the explorer to fit on.
        envs: How many copies of the environment to run, each in a process.
        horizon: The most steps in an episode. By default the environment's own limit, or else 1,000.
        guard: file.py:function from an observation and an action to the action that is allowed.
        unguarded: Run a policy that was trained behind a guard without one.
        restarts: How many times a failed simulator is rebuilt. By default 3, and once more per 100 steps.
        timeout: Seconds after which a reset or a step counts as hung.
    """
    from offbeat.cli.progress import ProgressBar

    settings = text.pairs(explorer_arg, "--explorer-arg")
    if settings and explorer is None:
        raise InputError("--explorer-arg has no explorer to set: name one with --explorer.")
    with text.only_results_on_stdout(), ProgressBar() as bar:
        dataset = offbeat.collect(
            policy,
            env,
            steps,
            out,
            seed,
            noise=noise,
            explorer={**settings, "type": explorer} if settings else explorer,
            data=data,
            envs=envs,
            env_args=text.env_args(env_args),
            horizon=horizon,
            guard=guard,
            unguarded=unguarded,
            restarts=restarts,
            timeout=timeout,
            on_event=bar,
        )
    returns = dataset.scores[dataset.complete]
    if as_json:
        counts = {"steps": dataset.num_steps, "episodes": len(dataset.ids)}
        text.show_json({"folder": out, **counts, "returns": returns.tolist()})
        return
    print(f"{counted(dataset.num_steps, 'step')} in {counted(len(dataset.ids), 'episode')}, kept in {out}")
    if len(returns):
        print(f"Mean return {number(returns.mean())} over {counted(len(returns), 'whole episode')}")
