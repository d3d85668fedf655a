"""Any function can stand where a policy does. This gives both kinds one face."""

import copy
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from offbeat.errors import InputError, OffbeatError, RunError
from offbeat.names import find
from offbeat.policy.frozen import Policy, load_policy
from offbeat.spaces import Spaces

AnyPolicy = Policy | Callable[[Any], Any] | str | PathLike[str]
"""One of ours, a function of the observation, a policy's path, or `file.py:function`."""


def as_callable(thing: Any, role: str) -> Any:
    """A function as it is, or the one that `module:name` or `file.py:name` points to."""
    found = find(thing) if isinstance(thing, str) and ":" in thing else thing
    if not callable(found):
        raise InputError(
            f"The {role} must be a function, or name one as file.py:function, not {thing!r:.60}."
        )
    return found


def as_policy(policy: AnyPolicy) -> Callable[[Any], Any]:
    names_code = isinstance(policy, str) and policy.rpartition(":")[2].replace(".", "_").isidentifier()
    if isinstance(policy, str | PathLike) and (
        Path(policy).exists() or not (names_code and ":" in str(policy))
    ):
        return load_policy(policy)
    return as_callable(policy, "policy")


def for_episode(function: Any, role: str, shared: bool) -> Any:
    """A controller or guard with a `reset` method has state: reset it, or a copy if episodes share it."""
    if not hasattr(function, "reset"):
        return function
    try:
        function = copy.deepcopy(function) if shared else function
        function.reset()
    except Exception as error:
        hint = ": pass an instance of it" if isinstance(function, type) else ""
        raise InputError(f"Cannot reset the {role} ({type(error).__name__}: {error}){hint}.") from error
    return function


class Player:
    """A policy at work in an environment. Whatever it returns is made a legal action, or refused."""

    def __init__(self, policy: AnyPolicy, spaces: Spaces, role: str = "policy", copies: int = 1) -> None:
        self.policy, self.spaces, self.role, self.copies = as_policy(policy), spaces, role, copies
        if isinstance(self.policy, Policy):
            self.policy.spaces.check_fits(spaces, f"The {role}", "the environment")
        self._legal = (
            isinstance(self.policy, Policy) and self.policy.spaces.action.space == spaces.action.space
        )

    def episode(self) -> Callable[[Any], Any]:
        """The function that acts for one episode. A controller with a `reset` method is reset first."""
        policy = for_episode(self.policy, self.role, shared=self.copies > 1)

        def act(observation: Any) -> Any:
            try:
                action = policy(copy.deepcopy(observation))  # it may edit it, and the guard reads it next
            except OffbeatError:
                raise
            except Exception as error:
                raise RunError(f"The {self.role} raised {type(error).__name__} ({error}).") from error
            try:
                return self.spaces.action.conform(action)
            except InputError as error:
                raise InputError(f"The {self.role} does not fit the environment: {error}.") from None

        return policy if self._legal else act
