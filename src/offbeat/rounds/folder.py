"""An improve folder: the data so far, every round, and the policy in service.

The file `policy` is a copy of the round's that is in service, and is absent until one has won. It is the only
record of what is in service, so one rename changes that, and no kill leaves two answers.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from offbeat.errors import InputError
from offbeat.folder import locked, read_arrays, read_json, write_bytes, write_json, writing
from offbeat.policy.frozen import Policy, load_policy
from offbeat.settings import Count, read
from offbeat.spaces import Spaces
from offbeat.summary import counted
from offbeat.verdict.result import Comparison

HEADER, DATA, POLICY, ROUNDS = "improve.json", "data", "policy", "rounds"
RECORD, REPORT = "round.json", "report.html"


def version(serving: int | None) -> str:
    """What deployed logs call the policy of this round, or the user's own controller."""
    return f"round {serving}" if serving else "baseline"


@dataclass(frozen=True)
class Round:
    """What `improve` returns."""

    folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / RECORD)

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @cached_property
    def policy(self) -> Policy:
        """The round's best new policy, whatever the verdict."""
        return load_policy(self.folder)

    @property
    def comparison(self) -> Comparison:
        return Comparison.from_json(self.record["comparison"])

    @property
    def verdict(self) -> str:
        """`better`, `worse` or `undecided`, against what was in service."""
        return self.comparison.verdict

    @property
    def report(self) -> Path:
        """The HTML page that explains the verdict."""
        return self.folder / REPORT

    def to_json(self) -> dict[str, Any]:
        return {
            "round": self.number,
            "verdict": self.verdict,
            "in_service": Rounds(self.folder.parent.parent).in_service,
            "policy": str(self.folder / POLICY),
            "report": str(self.report),
            **{key: self.record[key] for key in ("comparison", "candidates", "data", "notices")},
        }

    def summary(self) -> str:
        facts = self.to_json()
        data, serving = facts["data"], facts["in_service"]
        lines = [
            ("Round", f"{self.number}, on {counted(data['episodes'], 'episode')} ({data['new']:,} new)"),
            ("Best", f"{facts['candidates'][0]['name']}, in {facts['policy']}"),
            *self.comparison.lines(),
            ("In service", f"round {serving}'s policy" if serving else "your own controller"),
            *(("Note", notice) for notice in facts["notices"]),
            ("Report", facts["report"]),
        ]
        return "\n".join(f"{label:<11}{text}" for label, text in lines)


class Rounds:
    """Opens the folder that `improve` writes."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / HEADER).is_file():
            raise InputError(f"{folder} is not a folder of improve: it has no {HEADER}.")
        self.header = read_json(self.folder / HEADER)
        """The `spaces`, the `reading` of logs, and how many `rows` of the data are whole."""
        self.spaces = Spaces.from_json(self.header["spaces"])

    @classmethod
    def around(cls, policy: Any) -> Rounds | None:
        """The improve folder that holds the policy at this path, if it is a path and one does."""
        if not isinstance(policy, str | Path) or not Path(policy).exists():
            return None
        place = Path(policy).resolve()
        return next((cls(near) for near in (place, *place.parents[:3]) if (near / HEADER).is_file()), None)

    @property
    def all(self) -> list[Round]:
        """The finished rounds, the first one first."""
        names = (path.parent.name for path in self.folder.glob(f"{ROUNDS}/*/{RECORD}"))
        last = max((int(name) for name in names if name.isdecimal()), default=0)
        return [Round(self.place(number)) for number in range(1, last + 1)]

    def place(self, number: int) -> Path:
        return self.folder / ROUNDS / str(number)

    @property
    def in_service(self) -> int | None:
        """The round whose policy is in service, or None while the user's own controller is."""
        if not (self.folder / POLICY).exists():
            return None
        serving = _checked_policy(self.folder)
        for past in reversed(self.all):
            if past.verdict == "better" and _checked_policy(past.folder) == serving:
                return past.number
        raise InputError(
            f"{self.folder / POLICY} is not the policy of a round whose {RECORD} says that it won: "
            "delete it, or restore a round."
        )

    def restore(self, number: int) -> None:
        """Put back in service a round that won, or with 0 the user's own controller."""
        number, won = (
            read("round", number, Count),
            [past.number for past in self.all if past.verdict == "better"],
        )
        if number and number not in won:
            raise InputError(
                f"Round {number} of {self.folder} was never in service: "
                f"choose from {', '.join(map(str, [0, *won]))}, where 0 is your own controller."
            )
        with locked(self.folder):
            self.settle()
            self._serve(number)

    def finish(self, number: int, record: dict[str, Any]) -> Round:
        """Record a round whose policy is saved, and put that in service if it won. Needs the lock."""
        write_json(self.place(number) / RECORD, record | {"settled": False})
        self.settle()
        return Round(self.place(number))

    def settle(self) -> None:
        """Act on the last verdict, if a kill came before that was done. Needs the lock."""
        for last in self.all[-1:]:
            if not last.record["settled"]:
                if last.verdict == "better":
                    self._serve(last.number)
                write_json(last.folder / RECORD, last.record | {"settled": True})

    def _serve(self, number: int) -> None:
        if number:
            write_bytes(self.folder / POLICY, _checked_policy(self.place(number)))
        else:
            with writing(self.folder / POLICY):
                (self.folder / POLICY).unlink(missing_ok=True)


def _checked_policy(folder: Path) -> bytes:
    read_arrays(folder / POLICY)
    return (folder / POLICY).read_bytes()
