"""Rounds of measurements. Each round visits every kind of work, so drift touches all alike."""

from dataclasses import dataclass
from statistics import median
from typing import Iterator

from bench.section import BUSY_NS, Contender, Plan, Row, at_least
from bench.servers import Generator, bouncing, serving
from lab.gateway import Gateway, Json
from lab.network import Lab
from lab.process import LabError

WARM_UP_SHARE = 0.1

# Above this, the server waited for frames often enough to be faster than its row says.
STARVED_SHARE_LIMIT = 0.1

# A row's title, and its target as a share of the bounce loop's packet rate.
ROWS = {
    "blacklisted": ("Blacklisted packets dropped", 0.9),
    "syn": ("SYNs answered", 0.7),
    "sold_out": ("Conversations refused: sold out", 0.55),
    "rate_limited": ("Conversations refused: rate-limited", 0.55),
}

# The counter in `rushgate stats` that must rise by one for each conversation.
WITNESSES = {
    "blacklisted": ("drops", "blacklisted"),
    "syn": ("events", "syns_answered"),
    "sold_out": ("requests", "sold_out"),
    "rate_limited": ("requests", "rate_limited"),
}


@dataclass(frozen=True)
class Sample:
    conversations: int
    packets: int
    checked_replies: int
    seconds: float
    busy_ns_per_packet: float
    starved_share: float  # of the generator's top-ups that found the server nearly out of frames

    @classmethod
    def of(cls, score: Json, busy_ns_per_packet: float) -> "Sample":
        return cls(score["conversations"], score["packets"], score["replies"],
                   score["elapsed_ns"] / 1e9, busy_ns_per_packet,
                   score["late_top_ups"] / max(score["top_ups"], 1))


def warm_up(generator: Generator, plan: Plan, work: str) -> None:
    generator.play(work, plan.seconds * WARM_UP_SHARE, plan.conversations)


def measure_bounce(lab: Lab, plan: Plan) -> Sample:
    with bouncing(lab, plan) as (generator, counts):
        warm_up(generator, plan, "bounce")
        score = generator.play("bounce", plan.seconds, plan.conversations)
    return Sample.of(score, counts["busy_ns"] / counts["frames_received"])


def settled_stats(gateway: Gateway) -> Json:
    """The generator knows that a frame was taken, not that it has been counted."""
    gateway.status()  # answered only after the lcore has ended its turn
    return gateway.stats()


def measure_gateway(generator: Generator, gateway: Gateway, plan: Plan, work: str) -> Sample:
    warm_up(generator, plan, work)
    before = settled_stats(gateway)
    score = generator.play(work, plan.seconds, plan.conversations)
    after = settled_stats(gateway)

    def rise(group: str, name: str) -> int:
        return int(after[group][name] - before[group][name])

    counted = rise(*WITNESSES[work]), rise("events", "frames_received")
    played = score["conversations"], score["packets"]
    if counted != played:
        raise LabError(f"{work}: the generator played {played} conversations and packets, and the"
                       f" gateway counted {counted}")
    refusals_per_second = rise("events", "door_refusals") / score["elapsed_ns"] * 1e9
    if refusals_per_second > plan.refusals_per_second:
        raise LabError(f"{work}: {refusals_per_second:,.0f} refusals a second outran the table that"
                       " remembers them: raise --refusals-per-second")
    return Sample.of(score, rise("events", "busy_ns") / score["packets"])


def measure_round(lab: Lab, plan: Plan) -> dict[str, Sample]:
    samples = {"bounce": measure_bounce(lab, plan)}
    with serving(lab, plan) as (generator, gateway):
        for work in WITNESSES:
            samples[work] = measure_gateway(generator, gateway, plan, work)
    return samples


def contender(name: str, samples: list[Sample]) -> Contender:
    return Contender(
        name, [each.packets / each.seconds for each in samples],
        {"conversations/s": [each.conversations / each.seconds for each in samples],
         BUSY_NS: [each.busy_ns_per_packet for each in samples]},
        generator_limited=median(each.starved_share for each in samples) > STARVED_SHARE_LIMIT)


def measure(plan: Plan) -> Iterator[Row]:
    with Lab() as lab:
        rounds = [measure_round(lab, plan) for _ in range(plan.rounds)]
    bounce = contender("bounce loop", [each["bounce"] for each in rounds])
    for work, (title, share) in ROWS.items():
        gateway = contender("Rushgate", [each[work] for each in rounds])
        yield Row(title, "memif", "packets/s", [gateway], [bounce], target=at_least(share))
