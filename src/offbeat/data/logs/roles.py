"""Which column is what, by the user's word or by its usual name."""

import re

from offbeat.data.formats.table import find, natural, plain
from offbeat.data.logs.formula import Formula
from offbeat.data.logs.log import Log
from offbeat.data.logs.options import Options
from offbeat.errors import InputError, unknown

USUAL = {
    "reward": ("reward", "rewards", "rew", "r"),
    "episode": (
        "episode",
        "episode_id",
        "episodes",
        "episode_index",
        "ep",
        "ep_id",
        "trajectory",
        "trajectory_id",
        "traj_id",
    ),
    "step": ("step", "timestep", "step_id", "step_index", "frame_index", "t"),
    "time": ("timestamp", "datetime", "date", "time"),
    "unit": ("unit", "unit_id"),
    "terminated": ("terminated", "terminal", "terminals", "termination", "terminations", "is_terminal"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts"),
    "done": ("done", "dones", "is_done", "is_last"),
}
OBSERVATION = r"(observations?|obs|states?)"
_FAMILIES = {"observation": (OBSERVATION, "[so]"), "action": ("(actions?|act)", "a")}


def assign(log: Log) -> Formula:
    """Fill in `log.options` with the columns' own spellings, and return the reward."""
    options = log.options
    for role in ("observation", "action", "next_observation", "categories"):
        if (wanted := getattr(options, role)) is not None:
            setattr(options, role, [name for pattern in wanted for name in _expand(pattern, log)])
    singles = [role for role in USUAL if role != "reward"]
    for role in singles:
        if wanted := getattr(options, role):
            names = _expand(wanted, log)
            if len(names) > (2 if role == "time" else 1):
                raise InputError(f"--{role} takes one column, not {', '.join(names)}.")
            setattr(options, role, ",".join(names))
    _recognise(log)
    if not options.reward:
        raise _unnamed(log, "reward")
    reward = Formula(options.reward, log.names)
    options.action = options.action or family("action", _free(log, reward))
    if not options.action:
        raise _unnamed(log, "action")
    if not options.observation:
        options.observation = _observation(log, _free(log, reward))
    if both := set(options.observation) & set(options.action):
        raise InputError(f'"{both.pop()}" is both an observation and an action: leave it out of one.')
    if options.next_observation is None:
        following = [_next(name, log.names) for name in options.observation]
        options.next_observation = [name for name in following if name] if all(following) else None
    if options.next_observation and len(options.next_observation) != len(options.observation):
        raise InputError("--next-observation needs one column for each of --observation, in the same order.")
    log.used = [*options.observation, *options.action, *(name for name, _ in reward.uses)]
    return reward


def clock_columns(options: Options, names: list[str]) -> list[str]:
    """The time's column, or its two: the day and the time of day."""
    return [] if not options.time else [options.time] if options.time in names else options.time.split(",")


def unused(log: Log) -> list[str]:
    return [name for name in _free(log) if name not in log.used]


def family(role: str, names: list[str]) -> list[str]:
    """The columns with a usual name for an observation or an action, such as obs_0 or action.valve."""
    long, short = _FAMILIES[role]
    found = [name for name in names if re.fullmatch(rf"{long}(\d+|_.+)?", plain(name))]
    if role == "action":
        # Logs often keep the probability of an action, or its name, beside it.
        found = [name for name in found if re.fullmatch(rf"{long}[\d_]*", plain(name))] or found
    return _by_index(found or [name for name in names if re.fullmatch(rf"{short}_?\d*", plain(name))])


def _recognise(log: Log) -> None:
    options = log.options
    for role, usual in USUAL.items():
        if getattr(options, role) is not None:
            continue
        free = _free(log)
        # A capital T or R is more often a temperature or a resistance.
        matches = (name if name in free else len(name) > 1 and find(name, free) for name in usual)
        found = next(filter(None, matches), None)
        if role == "time" and found and plain(found) == "date" and (hour := find("time", free)):
            found = f"{found},{hour}"
        setattr(options, role, found)


def _free(log: Log, reward: Formula | None = None) -> list[str]:
    """The columns that have no role yet."""
    options = log.options
    taken = {getattr(options, role) for role in USUAL} | {reward and reward.column}
    taken |= {*(options.observation or ()), *(options.action or ()), *(options.next_observation or ())}
    if reward and len(reward.uses) == 1 and re.fullmatch(r"next[.(_]`?[\w ]+`?\)?", reward.text):
        taken |= {name for name, _ in reward.uses} - set(family("observation", log.names))
    taken |= set(clock_columns(options, log.names))
    return [name for name in log.names if name not in taken]


def _observation(log: Log, free: list[str]) -> list[str]:
    following = {_next(name, free) for name in free}
    free = [
        name for name in free if name not in following and not re.match(r"unnamed_\d|index$", plain(name))
    ]
    usual = family("observation", free)
    # Among a plant's own names, a lone "state" or "a1" is one more sensor and not the whole observation.
    if usual and (len(usual) > 1 or plain(usual[0]).startswith("obs") or plain(usual[0]) == "states"):
        return usual
    if not free:
        raise _unnamed(log, "observation")
    return free


def _next(name: str, names: list[str]) -> str | None:
    short = re.sub(rf"^{OBSERVATION}", r"\1_next", plain(name))
    return (
        find(f"next_{name}", names)
        or find(f"{name}_next", names)
        or (short != plain(name) and find(short, names))
        or None
    )


def _expand(pattern: str, log: Log) -> list[str]:
    if found := find(pattern, log.names) if "*" not in pattern or pattern in log.names else None:
        return [found]
    if "," in pattern:
        return [name for part in pattern.split(",") for name in _expand(part.strip(), log)]
    wild = ".*".join(map(re.escape, (pattern if "*" in pattern else f"{pattern}.*").split("*")))
    if matches := [name for name in log.names if re.fullmatch(wild, name, re.IGNORECASE)]:
        return _by_index(matches)
    raise InputError(f"{log.source}: {unknown('column', pattern, log.names)}")


def _by_index(names: list[str]) -> list[str]:
    """Numbered columns by their numbers, so that the order of a file's columns does not matter."""
    numbered = len({re.sub(r"\d+", "", plain(name)) for name in names}) == 1
    return sorted(names, key=lambda name: natural(plain(name))) if numbered else names


def _unnamed(log: Log, role: str) -> InputError:
    listed = ", ".join(log.names[:20]) + (", ..." if len(log.names) > 20 else "")
    return InputError(f"{log.source} has no column named {role}: choose with --{role} from {listed}.")
