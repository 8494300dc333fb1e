"""Rushgate over memif, beside a loop that only bounces frames.

What a frame costs between two cores drifts from second to second, above all on a virtual machine.
So both servers stay up and take turns in short slices, the other being stopped meanwhile.
"""

import json
import os
import signal
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Iterator, Sequence

from bench.generator import Generator, Score
from bench.section import BUSY_NS, Contender, Plan, Row, at_least
from bench.servers import SLICE_S, memif_device, running, serving, slices_of, stopped
from lab.gateway import Gateway, Json
from lab.network import Lab
from lab.process import LabError, Process

LEAST_BOUNCE_RATE = 11e6  # about 12 million, which one core can do where its link is near
PATIENCE = 5  # times the turns that are wanted


@dataclass(frozen=True)
class Work:
    title: str
    share_of_bounce: float  # the target
    witness: tuple[str, str]  # the counter in `rushgate stats` that rises with each conversation
    counts_requests: bool = False  # and not packets


WORKS = {
    "blacklisted": Work("Blacklisted packets dropped", 0.9, ("drops", "blacklisted")),
    "syn": Work("SYNs answered", 0.7, ("events", "syns_answered")),
    "sold_out": Work("Conversations refused: sold out", 0.55, ("requests", "sold_out")),
    "rate_limited": Work("Conversations refused: rate-limited", 0.55, ("requests", "rate_limited")),
    "proxied": Work("Keep-alive requests proxied", 1 / 20, ("requests", "admitted"), True),
}


@dataclass(frozen=True)
class Sample:
    score: Score
    busy_ns: int


@dataclass
class Stage:
    """Both servers, each with a generator."""

    plan: Plan
    loop: Process
    loop_load: Generator
    gateway: Gateway
    gateway_load: Generator

    def measure(self, work: str) -> tuple[Sample, Sample]:
        """A turn of the gateway's, and the loop's just before it."""
        dataplane = self.gateway.status()["dataplane"]["pid"]
        before = self.gateway.stats()
        bounds = slices_of(self.plan)[0]
        with stopped(dataplane):
            bounced = self.loop_load.play("bounce", *bounds)
        with stopped(self.loop.pid):
            score = self.gateway_load.play(work, *bounds)
        return (Sample(score, self._confirm(work, score, before)),
                Sample(bounced, self._take_loop_counts()["busy_ns"]))

    def _take_loop_counts(self) -> Json:
        seen = len(self.loop.log)
        self.loop.send_signal(signal.SIGUSR1)
        self.loop.wait_until(lambda: self.loop.log[seen:].endswith("}\n"), "the loop's counts")
        return dict(json.loads(self.loop.log.splitlines()[-1]))

    def _confirm(self, work: str, score: Score, before: Json) -> int:
        """Holds the gateway's counters against the score. Returns its busy time."""
        self.gateway.status()  # answered only after the lcore has ended its turn, and counted it
        after = self.gateway.stats()

        def rise(group: str, name: str) -> int:
            return int(after[group][name] - before[group][name])

        counted = rise(*WORKS[work].witness), rise("events", "frames_received")
        played = score.conversations, score.packets
        if counted != played:
            raise LabError(f"{work}: the generator played {played} conversations and packets, and"
                           f" the gateway counted {counted}")
        return rise("events", "busy_ns")


@contextmanager
def staged(lab: Lab, plan: Plan) -> Iterator[Stage]:
    """The limited item's only token has been spent."""
    with ExitStack() as generators, ExitStack() as servers:
        def connect(socket: str) -> Generator:
            generator = Generator(lab.gateway, plan, "memif", socket)
            generators.callback(generator.close)
            return generator

        gateway = servers.enter_context(serving(lab, plan, {"device": memif_device("gateway")}))
        loop = servers.enter_context(running(lab, plan, "rushgate-bounce", memif_device("loop")))
        stage = Stage(plan, loop, connect("loop"), gateway, connect("gateway"))
        stage.gateway_load.play("admitted", seconds=30, conversations=1)
        # On the server's CPU, this process could stop it in the middle of a busy turn.
        servers.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {plan.generator_cpu})
        yield stage


def contender(name: str, samples: Sequence[Sample], counts_requests: bool = False) -> Contender:
    scores = [each.score for each in samples]
    packet_rates = [each.packets / each.elapsed_ns * 1e9 for each in scores]
    rates = [each.per_second for each in scores]
    details: dict[str, Sequence[float]] = {
        BUSY_NS: [each.busy_ns / each.score.packets for each in samples]}
    if counts_requests:
        details["busy ns/request"] = [each.busy_ns / each.score.conversations for each in samples]
    elif scores[0].packets > scores[0].conversations:
        details["conversations/s"] = rates
    return Contender(name, rates if counts_requests else packet_rates, details,
                     Score.total(scores).was_the_limit)


def check_memory_of_refusals(plan: Plan, samples: Sequence[Sample]) -> None:
    """A table too small to keep its promise would be cheaper than an honest one."""
    rate = max(each.score.per_second for each in samples)
    if rate > plan.refusals_per_second:
        raise LabError(f"{rate:,.0f} refusals a second outran the table that remembers them:"
                       " raise --refusals-per-second")


def chosen_works() -> list[str]:
    names = os.environ.get("RUSHGATE_WORKS", " ".join(WORKS)).split()
    if unknown := set(names) - set(WORKS):
        raise LabError(f"RUSHGATE_WORKS has {unknown.pop()}: choose from {' '.join(WORKS)}")
    return names


def is_brisk(bounced: Sample) -> bool:
    return bounced.score.per_second >= LEAST_BOUNCE_RATE


def take_turns(stage: Stage, work: str) -> list[tuple[Sample, Sample]]:
    """Pairs in which the loop was brisk, if enough can be had, since a slow link flatters."""
    wanted = stage.plan.rounds * len(slices_of(stage.plan))
    turns: list[tuple[Sample, Sample]] = []
    brisk: list[tuple[Sample, Sample]] = []
    while len(brisk) < wanted and len(turns) < PATIENCE * wanted:
        turns.append(stage.measure(work))
        # The loop's next turn tells whether the link stayed brisk during the gateway's.
        brisk = [turn for turn, later in pairwise(turns)
                 if is_brisk(turn[1]) and is_brisk(later[1])]
    return brisk if len(brisk) >= stage.plan.rounds else turns


def measure(plan: Plan) -> Iterator[Row]:
    names = chosen_works()
    with Lab() as lab, staged(lab, plan) as stage:
        for name in names:
            work = WORKS[name]
            with stopped(stage.loop.pid):
                stage.gateway_load.play(name, SLICE_S, plan.conversations)  # to warm up
            played, bounced = zip(*take_turns(stage, name))
            if name in ("sold_out", "rate_limited"):
                check_memory_of_refusals(plan, played)
            loop = contender("bounce loop", bounced)
            yield Row(work.title, "memif",
                      "requests/s; loop: packets/s" if work.counts_requests else "packets/s",
                      [contender("Rushgate", played, work.counts_requests)], [loop],
                      target=at_least(work.share_of_bounce),
                      doubt="" if loop.median >= LEAST_BOUNCE_RATE else
                      "the loop stayed far below 12 million packets a second")
