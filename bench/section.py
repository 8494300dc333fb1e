"""What a section of the benchmark is given, and what it hands back.

A section is a module with a function `measure(plan)` that yields rows, and a line in sections.py.
It makes its own lab, and raises LabError if a check fails; the rows that it has yielded are kept.
"""

from dataclasses import dataclass, field
from statistics import median
from typing import Callable, Iterable, Sequence


@dataclass(frozen=True)
class Plan:
    rounds: int  # samples of each contender
    seconds: float  # of one sample
    conversations: int  # the most in one sample
    address_bits: int  # 2^this many clients; the tables shrink with it, for tests
    refusals_per_second: int
    server_cpu: int
    generator_cpu: int


@dataclass(frozen=True)
class Contender:
    """One line of a table. Every sequence holds one sample from each round."""

    name: str
    samples: Sequence[float]  # in the row's unit
    details: dict[str, Sequence[float]] = field(default_factory=dict)  # more columns, by heading
    generator_limited: bool = False

    @property
    def median(self) -> float:
        return median(self.samples)


# The heading, among a contender's details, of the server's time in turns that found frames.
BUSY_NS = "busy ns/packet"


@dataclass(frozen=True)
class Target:
    """A bound on a row's ratios; in a row without baselines, on the medians themselves."""

    bound: float
    is_ceiling: bool

    def admits(self, value: float) -> bool:
        return value <= self.bound if self.is_ceiling else value >= self.bound


def at_least(bound: float) -> Target:
    return Target(bound, is_ceiling=False)


def at_most(bound: float) -> Target:
    return Target(bound, is_ceiling=True)


@dataclass(frozen=True)
class Row:
    title: str
    link: str  # "memif", "veth" or "memory"
    unit: str
    subjects: Sequence[Contender]  # each must meet the target
    baselines: Sequence[Contender] = ()  # ratios are to the best of these
    others: Sequence[Contender] = ()  # only shown
    target: Target | None = None
    doubt: str = ""  # why a figure that meets the target would not show that it is met

    @property
    def baseline(self) -> Contender | None:
        """The hardest to beat: the lowest under a ceiling, and otherwise the highest."""
        best = min if self.target and self.target.is_ceiling else max
        return best(self.baselines, key=lambda each: each.median) if self.baselines else None

    def ratio(self, contender: Contender) -> float | None:
        baseline = self.baseline
        return contender.median / baseline.median if baseline and baseline.median else None

    def meets_target(self, subject: Contender) -> bool | None:
        if not self.target:
            return None
        figure = self.ratio(subject) if self.baselines else subject.median
        return figure is not None and self.target.admits(figure)


Measure = Callable[[Plan], Iterable[Row]]
