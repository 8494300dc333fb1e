"""Whole conversations refused over a veth: both drivers, a responder with no policy, the peers.

Rushgate and the responder do all of their own receiving on the server's core (see placement.py).
The peers are also tried without that steering, when the generator's core does their TCP input for
them, and are credited with the better figure.
"""

import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Iterator, Sequence

from bench.entrants import OURS, THEIRS
from bench.generator import Generator, Score, on_veth
from bench.placement import CoreTime, place
from bench.section import Contender, Plan, Row, at_least
from bench.servers import SLICE_S, running, slices_of, stopped
from lab.gateway import Gateway
from lab.network import Lab
from lab.process import LabError

RESPONDER = "responder"


@dataclass(frozen=True)
class Sample:
    score: Score
    core_ns: float  # that the server's core was not idle, which a polling server's never is

    @classmethod
    def total(cls, slices: Sequence["Sample"]) -> "Sample":
        return cls(Score.total([each.score for each in slices]),
                   sum(each.core_ns for each in slices))


def play(plan: Plan, generator: Generator, seconds: float, conversations: int) -> Sample:
    before, started = CoreTime.of(plan.server_cpu), time.monotonic()
    score = generator.play("refused", seconds, conversations)
    waiting_s = time.monotonic() - started - score.elapsed_ns / 1e9
    idle_s = CoreTime.of(plan.server_cpu).idle - before.idle
    return Sample(score, score.elapsed_ns - max(idle_s - waiting_s, 0) * 1e9)


def contender(name: str, samples: Sequence[Sample]) -> Contender:
    scores = [each.score for each in samples]
    if not all(each.conversations for each in scores):
        raise LabError(f"{name} refused none of {scores[0].started} conversations")
    return Contender(name, [each.per_second for each in scores], {
        "core ns/packet": [each.core_ns / each.score.packets for each in samples],
        "% lost": [100 * each.lost / each.started for each in scores],
    }, Score.total(scores).was_the_limit)


class Poller:
    """A server that spins, in a lab of its own. It is stopped except during its turns."""

    def __init__(self, name: str, plan: Plan, cleanup: ExitStack) -> None:
        self.name = name
        self.played: list[Score] = []
        self._plan = plan
        lab = cleanup.enter_context(Lab())
        self._generator = cleanup.enter_context(on_veth(lab, plan))
        place(lab, plan)
        self._gateway: Gateway | None = None
        if name == RESPONDER:
            self._pid = cleanup.enter_context(running(lab, plan, "rushgate-responder", "eth0")).pid
        else:
            self._gateway = cleanup.enter_context(OURS[name](lab, plan))
            assert self._gateway
            self._pid = self._gateway.status()["dataplane"]["pid"]
        self._pause = cleanup.enter_context(ExitStack())
        self._pause.enter_context(stopped(self._pid))
        self.take_turn(SLICE_S, plan.conversations)  # to warm up

    @contextmanager
    def _awake(self) -> Iterator[None]:
        self._pause.close()
        yield
        self._pause.enter_context(stopped(self._pid))

    def take_turn(self, seconds: float, conversations: int) -> Sample:
        with self._awake():
            sample = play(self._plan, self._generator, seconds, conversations)
        self.played.append(sample.score)
        return sample

    def confirm(self) -> None:
        """The gateway may also have refused some of those that were lost."""
        if not self._gateway:
            return
        with self._awake():
            verdicts = self._gateway.verdicts()
        score = Score.total(self.played)
        if not score.conversations <= verdicts.pop("sold_out", 0) <= score.started or verdicts:
            raise LabError(f"{self.name}: the gateway's counters contradict {score}")


def measure_pollers(plan: Plan) -> dict[str, Contender]:
    """They take turns in short slices, so that drift touches all alike."""
    with ExitStack() as cleanup:
        pollers = [Poller(name, plan, cleanup) for name in (*OURS, RESPONDER)]
        rounds = []
        for _ in range(plan.rounds):
            turns = [[each.take_turn(*bounds) for each in pollers] for bounds in slices_of(plan)]
            rounds.append([Sample.total(slices) for slices in zip(*turns)])
        for each in pollers:
            each.confirm()
    return {each.name: contender(each.name, samples)
            for each, samples in zip(pollers, zip(*rounds))}


def measure_peer(name: str, lab: Lab, plan: Plan, generator: Generator) -> Contender:
    placements = []
    with THEIRS[name](lab, plan):
        for is_steered in True, False:
            place(lab, plan, is_steered)
            play(plan, generator, SLICE_S, plan.conversations)  # to warm up
            placements.append([play(plan, generator, plan.seconds, plan.conversations)
                               for _ in range(plan.rounds)])
    best = contender(name, max(placements, key=lambda samples: median(
        each.score.per_second for each in samples)))
    best.details["on one core"] = [each.score.per_second for each in placements[0]]
    return best


def measure(plan: Plan) -> Iterator[Row]:
    pollers = measure_pollers(plan)
    with Lab() as lab, on_veth(lab, plan) as generator:
        peers = [measure_peer(name, lab, plan, generator) for name in THEIRS]
    yield Row("Conversations refused", "veth", "refusals/s", [pollers[name] for name in OURS],
              [pollers[RESPONDER]], peers, at_least(0.85),
              "the generator held the responder back"
              if pollers[RESPONDER].generator_limited else "")
