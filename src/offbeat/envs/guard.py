"""The user's guard, which sees every action before the environment does."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from offbeat.errors import InputError, RunError
from offbeat.spaces import Spaces

Guard = Callable[[Any, Any], Any]
"""Takes an observation and a proposed action, and returns the action that is allowed."""


def allowed(guard: Guard, spaces: Spaces, observation: Any, proposed: Any) -> tuple[Any, bool]:
    """The action to apply, and whether the guard changed it."""
    try:
        answer = guard(copy.deepcopy(observation), proposed.copy())
    except Exception as error:
        raise RunError(
            f"The guard raised {type(error).__name__} ({error}), so no action was taken."
        ) from error
    try:
        action = spaces.action.conform(answer)
    except InputError as error:
        raise RunError(f"The guard must return the action that is allowed, but {error}.") from None
    if np.array_equal(action, proposed) and np.array_equal(np.ravel(answer), np.ravel(proposed)):
        return proposed, False
    if spaces.action.kind == "continuous":
        wanted = np.reshape(answer, action.shape).astype(np.float64)
        if not np.allclose(action, wanted, rtol=1e-3, atol=1e-7):
            raise RunError(f"The guard returned {answer}, which is outside {spaces.action.space}.")
        if action.dtype.kind == "f":
            # Rounding to the space's type must not land on the side that the guard moved the action from.
            away = np.sign(wanted - proposed)
            beyond = np.nextafter(action, np.copysign(np.inf, away).astype(action.dtype))
            action = spaces.action.conform(np.where((wanted - action) * away > 0, beyond, action))
    return action, True
