"""Running copies of an environment, in this process or each in its own."""

import contextlib
import re
import signal
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from offbeat.envs.make import CODE_NAME, horizon_of, make_env
from offbeat.envs.wrappers import AccumulateReward
from offbeat.errors import InputError, OffbeatError
from offbeat.names import find
from offbeat.spaces import Spaces

Factory = Callable[[], gymnasium.Env]
Environment = str | Callable[..., gymnasium.Env] | gymnasium.Env
"""A name, a factory or one live instance."""

DEFAULT_HORIZON = 1000
"""Where an episode is truncated if neither the environment nor the user states a limit."""

MOST_COPIES = 256
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_SECONDS_TO_CLOSE = 5
_SECONDS_TO_START = 300


class Failure(Exception):
    """The environment raised, hung or returned nonsense. The text follows "The environment"."""


@dataclass(frozen=True)
class Description:
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    frames: int
    horizon: int | None

    @classmethod
    def of(cls, env: gymnasium.Env) -> Description:
        for name in ("observation_space", "action_space"):
            if getattr(env, name, None) is None:
                raise InputError(f"The environment has no {name}: set it in its constructor.")
        return cls(env.observation_space, env.action_space, _frames(env), horizon_of(env))

    def limit(self, horizon: int | None) -> int:
        """The most steps in an episode, given the user's `horizon`."""
        return min(filter(None, (horizon, self.horizon)), default=DEFAULT_HORIZON)

    def spaces(self) -> Spaces:
        return Spaces(self.observation_space, self.action_space, self.frames)


class Local:
    """A copy in this process. Without a factory it is the user's live instance, which is never closed."""

    def __init__(self, env: gymnasium.Env, make: Factory | None) -> None:
        self.env, self.make = env, make

    def describe(self) -> Description:
        return Description.of(self.env)

    def send(self, command: str, argument: Any) -> None:
        """Ask for a `reset` with a seed or a `step` with an action."""
        self._request = command, argument

    def receive(self) -> Any:
        return _execute(self.env, *self._request)

    def rebuild(self) -> None:
        assert self.make is not None
        self.close()
        self.env = self.make()

    def close(self) -> None:
        if self.make is not None:
            with contextlib.suppress(Exception):  # a broken simulator must not hide what broke it
                self.env.close()


class Remote:
    """A copy in a process of its own, which is the only kind that can be stopped when it hangs."""

    def __init__(self, make: Factory, timeout: float | None) -> None:
        self.make, self.timeout = make, timeout
        self._start()

    def _start(self) -> None:
        from loky.backend import get_context  # spawns without running the user's script again

        context = get_context("loky")
        try:
            factory = cloudpickle.dumps(self.make)
        except Exception as error:
            raise InputError(
                f"The factory cannot be sent to another process ({error}): "
                "let it build everything that it needs when it is called."
            ) from error
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, factory))
        self._process.start()
        theirs.close()

    def describe(self, timeout: float | None = None) -> Description:
        try:
            return self._answer(timeout)
        except Failure as error:
            raise InputError(f"The environment {error} while it was being made.") from error

    def send(self, command: str, argument: Any) -> None:
        with contextlib.suppress(OSError):  # a dead process is reported by `receive`
            self._pipe.send((command, argument))

    def receive(self) -> Any:
        return self._answer(self.timeout)

    def _answer(self, timeout: float | None) -> Any:
        try:
            if timeout is not None and not self._pipe.poll(timeout):
                self._kill()
                raise Failure(f"gave no answer in {timeout:g} s")
            answer = self._pipe.recv()
        except EOFError, OSError:
            raise Failure("crashed its process") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def rebuild(self) -> None:
        self.close()
        self._start()
        self.describe(self.timeout and self.timeout + _SECONDS_TO_START)

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_SECONDS_TO_CLOSE)
        if self._process.is_alive():
            self._kill()

    def _kill(self) -> None:
        from loky.backend.utils import kill_process_tree  # a simulator may have started a solver

        kill_process_tree(self._process)


Copy = Local | Remote


@contextlib.contextmanager
def open_copies(
    env: Environment,
    env_args: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    count: int = 1,
    timeout: float | None = None,
) -> Iterator[tuple[list[Copy], Description]]:
    """Start `count` copies, and close whatever was made here on every way out."""
    if count > MOST_COPIES:
        raise InputError(f"envs is {count}, and the most is {MOST_COPIES}.")
    if isinstance(env, str) and re.search(CODE_NAME, env) and count == 1 and timeout is None:
        env = found if isinstance(found := find(env), gymnasium.Env) else env
    with contextlib.ExitStack() as stack:
        copies: list[Copy] = []
        for _ in range(count):
            if isinstance(env, gymnasium.Env):
                if count > 1 or timeout is not None or env_args:
                    raise InputError(
                        "A live environment takes no envs, timeout or env_args, as it cannot be made again: "
                        "pass a function that makes it."
                    )
                copies.append(Local(env, None))
            elif count == 1 and timeout is None:
                make = _factory(env, env_args, horizon)
                copies.append(Local(make(), make))
            else:
                copies.append(Remote(_factory(env, env_args, horizon), timeout))
            stack.callback(copies[-1].close)
        description, *others = (copy.describe() for copy in copies)
        for other in others:
            other.spaces().check_fits(description.spaces(), "One copy of the environment", "the first")
        yield copies, description


def _factory(
    env: str | Callable[..., gymnasium.Env], env_args: Mapping[str, Any] | None, horizon: int | None
) -> Factory:
    if isinstance(env, str):
        return partial(_make_named, env, gymnasium.registry.get(env), env_args or {}, horizon)
    if not callable(env):
        raise InputError(
            f"The environment is a {type(env).__name__}: give a name, a factory or one gymnasium.Env."
        )
    return partial(_call_factory, env, env_args or {})


def _make_named(name: str, spec: Any, env_args: Mapping[str, Any], horizon: int | None) -> gymnasium.Env:
    if spec is not None and spec.namespace not in ("ALE", "MinAtar"):
        gymnasium.registry.setdefault(name, spec)  # an id that only the user's script registered
    env = make_env(name, **env_args)
    if isinstance(env, AccumulateReward):
        env.horizon = Description.of(env).limit(horizon)
    return env


def _call_factory(make: Callable[..., gymnasium.Env], env_args: Mapping[str, Any]) -> gymnasium.Env:
    try:
        env = make(**env_args)
    except OffbeatError:
        raise
    except Exception as error:
        raise InputError(f"Cannot make the environment: {type(error).__name__}: {error}") from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"The factory returned {type(env).__name__}: it must return a gymnasium.Env.")
    return env


def _frames(env: gymnasium.Env) -> int:
    """How many frames an observation stacks, if that is the last thing done to it and starts by repeating."""
    wrappers = gymnasium.wrappers
    from_make = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
    passing = wrappers.RecordEpisodeStatistics, gymnasium.RewardWrapper, gymnasium.ActionWrapper
    while isinstance(env, (*from_make, *passing, AccumulateReward)):
        env = env.env
    if isinstance(env, wrappers.FrameStackObservation) and env.padding_type == "reset":
        return int(env.stack_size) if isinstance(env.observation_space, gymnasium.spaces.Box) else 1
    return 1


def _execute(env: gymnasium.Env, command: str, argument: Any) -> Any:
    try:
        answer: Any = env.reset(seed=argument) if command == "reset" else env.step(argument)
    except Exception as error:
        raise Failure(f"raised {type(error).__name__} ({' '.join(str(error).split())})") from error
    try:
        if command == "reset":
            observation, info = answer
            info.keys()
            return observation
        observation, reward, terminated, truncated, info = answer
        numbers = {str(key): number for key, value in info.items() if (number := _number(value)) is not None}
        reward = float(reward if isinstance(reward, _NUMBERS) else np.asarray(reward).item())
        return observation, reward, bool(terminated), bool(truncated), numbers
    except (TypeError, ValueError, AttributeError) as error:
        wanted = (
            "observation, info" if command == "reset" else "observation, reward, terminated, truncated, info"
        )
        raise Failure(f"did not return ({wanted}) from {command}") from error


def _number(value: Any) -> float | None:
    if isinstance(value, _NUMBERS):
        return float(value)
    single = isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"
    return float(value.item()) if single else None


def _serve(pipe: Any, pickled_factory: bytes) -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # sent to a whole group, they are the parent's to act on
        signal.signal(number, lambda *_: None)  # a solver that we start would inherit SIG_IGN
    with contextlib.suppress(EOFError, OSError):  # the parent is done, or gone
        try:
            env = cloudpickle.loads(pickled_factory)()
            pipe.send(Description.of(env))
        except OffbeatError as error:
            pipe.send(error)
            return
        except ImportError as error:
            pipe.send(
                InputError(
                    f"Another process cannot import the factory ({error}): name it as file.py:factory."
                )
            )
            return
        with contextlib.closing(env):
            while True:
                request = pipe.recv()
                try:
                    pipe.send(_execute(env, *request))
                except Failure as failure:
                    pipe.send(failure)
