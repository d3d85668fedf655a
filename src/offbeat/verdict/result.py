"""A verdict, as plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from offbeat.summary import counted, number


@dataclass(frozen=True)
class Comparison:
    """A policy against the one in service. The gain is an estimate from a model, and never a measurement."""

    verdict: Literal["better", "worse", "undecided"]
    reason: str
    against: str
    episodes: int
    steps: int
    logged_return: float | None = None
    """The mean sum of rewards in the episodes that judged it. This one is measured."""
    advice: str = ""
    """If undecided, what data would decide."""
    estimated_gain: float | None = None
    """In reward for each episode. None if the logs cannot speak for the policy."""
    interval: tuple[float, float] | None = None
    """95%, over both episodes and refits."""
    margin: float | None = None
    """How far the interval must stay from 0 to decide."""
    refits: tuple[float, ...] = ()
    """Each refit's estimate."""
    coverage: float | None = None
    """The share of steps at which the logs cover the policy's action."""
    variety: float | None = None
    """The share of steps at which the logs vary their own."""
    rehearsed_gain: float | None = None
    """The gain in an accurate model of the system, where FQE says `better`. A loss there denies it."""
    estimator: Literal["fqe", "model"] = "fqe"
    """Where the gain and its interval come from. Faithful models of the system decide where FQE cannot."""
    discount: float | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Comparison:
        tuples: dict[str, Any] = {key: tuple(one) for key, one in saved.items() if isinstance(one, list)}
        return cls(**saved | tuples)

    def lines(self) -> list[tuple[str, str]]:
        lines = [("Verdict", f"{self.verdict}, against {self.against}"), ("Why", self.reason)]
        if self.estimated_gain is not None and self.interval:
            gain, low, high = map(number, (self.estimated_gain, *self.interval))
            lines.append(
                ("Gain", f"{gain} an episode (95% interval {low} to {high}): estimated, not measured")
            )
        if self.logged_return is not None:
            size = f"{counted(self.episodes, 'episode')} ({counted(self.steps, 'step')})"
            lines.append(("Judged on", f"{size}, whose logged mean return is {number(self.logged_return)}"))
        return lines + ([("To decide", self.advice)] if self.advice else [])

    def summary(self) -> str:
        return "\n".join(f"{label:<11}{text}" for label, text in self.lines())
