"""Honest buyers during a flood of twice what the best peer can refuse."""

import math
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import mean, median
from typing import Iterator, Sequence

from bench import shop
from bench.buyers import PATIENCE_S, buy
from bench.entrants import ENTRANTS, THEIRS, split
from bench.generator import Generator, on_veth
from bench.placement import place
from bench.section import Contender, Plan, Row, at_least
from bench.tables import ON_SALE_ITEM
from lab.messages import fetch
from lab.network import Lab

OVERLOAD = 2
BUYERS_PER_SECOND = 1000
LEAD_S = 0.2  # for queues to fill before the first buyer
TARGET = f"/bag?sku={ON_SALE_ITEM}"

# The flood's own core then does a peer's TCP input, which also slows the flood down.
UNSTEERED = ", unsteered"

# A flood that fell below this share of its rate has not tested what the row claims.
OFFERED_SHARE_LIMIT = 0.95


@dataclass(frozen=True)
class Sample:
    waits_s: list[float | None]
    offered_per_second: float
    refused_per_second: float

    @property
    def served_percent(self) -> float:
        return 100 * sum(wait is not None for wait in self.waits_s) / len(self.waits_s)

    def percentile_ms(self, percent: int) -> float:
        """Among all buyers: one who was not served waited as long as a buyer will."""
        waits = sorted(PATIENCE_S if wait is None else wait for wait in self.waits_s)
        return 1000 * waits[math.ceil(len(waits) * percent / 100) - 1]


@contextmanager
def running_on(cpu: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def best_peer_rate(lab: Lab, plan: Plan, generator: Generator) -> float:
    """Wherever the kernel's work falls: unsteered, a peer has some of it done on the other core."""
    rates = []
    for serve in THEIRS.values():
        with serve(lab, plan):
            for is_steered in False, True:
                place(lab, plan, is_steered)
                rates.append(median(
                    generator.play("refused", plan.seconds / 3, plan.conversations).per_second
                    for _ in range(plan.rounds)))
    return max(rates)


def sample(lab: Lab, plan: Plan, generator: Generator, rate: float) -> Sample:
    """The flood outlasts the last buyer's patience, so that nobody is served by its ending."""
    seconds = LEAD_S + plan.seconds + PATIENCE_S
    generator.start("flood", seconds, plan.conversations, per_second=round(rate))
    time.sleep(LEAD_S)
    with running_on(plan.generator_cpu):
        waits = buy(lab, shop.request(TARGET), shop.ANSWER,
                    math.ceil(BUYERS_PER_SECOND * plan.seconds), plan.seconds)
    score = generator.finish()
    return Sample(waits, score.started / seconds, score.conversations / seconds)


def contender(name: str, samples: Sequence[Sample], rate: float) -> Contender:
    offered = [each.offered_per_second for each in samples]
    return Contender(name, [mean(each.served_percent for each in samples)], {
        "p50 ms": [each.percentile_ms(50) for each in samples],
        "p99 ms": [each.percentile_ms(99) for each in samples],
        "flood offered/s": offered,
        "flood refused/s": [each.refused_per_second for each in samples],
    }, generator_limited=min(offered) < OFFERED_SHARE_LIMIT * rate)


def measure(plan: Plan) -> Iterator[Row]:
    contenders = []
    with Lab() as lab, on_veth(lab, plan) as generator:
        shop.start(lab, plan)
        rate = OVERLOAD * best_peer_rate(lab, plan, generator)
        for name, serve in ENTRANTS.items():
            with serve(lab, plan):
                fetch(lab.client, TARGET)  # so that neighbours are known before the flood
                for is_steered in (True, False) if name in THEIRS else (True,):
                    place(lab, plan, is_steered)
                    samples = [sample(lab, plan, generator, rate) for _ in range(plan.rounds)]
                    contenders.append(contender(name + ("" if is_steered else UNSTEERED), samples,
                                                rate))
    ours, theirs = split(contenders)
    yield Row("Honest buyers during a flood", "veth", "% served", ours, others=theirs,
              target=at_least(99.9), doubt="the flood fell short of its rate"
              if any(each.generator_limited for each in ours) else "")
