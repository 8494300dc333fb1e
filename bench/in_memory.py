"""The engine with no driver: what each stage costs, and how it scales with lcores and lists."""

import json
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

from bench.generator import Player
from bench.memif import WORKS
from bench.section import Contender, Plan, Row, at_least, at_most
from bench.servers import SLICE_S, bench_config, memif_device, slices_of
from lab.gateway import Gateway, Json, program
from lab.network import Lab

GROWTH = 10
DOOR_WORKS = [name for name, work in WORKS.items() if not work.counts_requests]
# The defaults, which hold the benchmark's lists.
LIST_SIZES = {"blacklist_addresses": 2_000_000, "blacklist_cidrs": 250_000,
              "sold_out_items": 100_000, "buckets": 2_000_000}
DEFAULT_BITS = 20

# It signed the user in load/signed_request.h.
SECRET = "the benchmark's own secret"
# Every request passes all of these, and is then refused by its item's spent window.
RULED_ROUTE = {
    "name": "buy", "path": "/buy", "item": "query:sku", "require": "user",
    "open": {"from": "2020-01-01T10:00:00+08:00", "until": "2099-01-01T10:00:00+08:00"},
    "limits": [{"per": "ip", "rate": "10/s"},
               {"per": ["user", "item"], "rate": "2/min", "burst": 2},
               {"per": "item", "rate": "2/min", "burst": 2}],
    "stock": {"factor": 1, "window": "1h"},
}

Bounds = tuple[float, int]


@dataclass(frozen=True)
class Sample:
    slices: Sequence[Sequence[Json]]  # each has a score from every lcore that played

    def _per_packet(self, time_ns: Callable[[Json], Any]) -> float:
        scores = [score for lcores in self.slices for score in lcores]
        return int(sum(map(time_ns, scores))) / sum(int(score["packets"]) for score in scores)

    @property
    def ns_per_packet(self) -> float:
        return self._per_packet(lambda score: score["engine_ns"])

    @property
    def packets_per_second(self) -> float:
        return len(self.slices[0]) * 1e9 / self.ns_per_packet

    def stage_ns_per_packet(self, stage: str) -> float:
        return self._per_packet(lambda score: score["stage_ns"][stage])


class Engine(Player):
    """rushgate-engine, in bench/engine/. The limited item's only token has been spent."""

    def __init__(self, lab: Lab, plan: Plan, cpus: list[int], growth: int = 1,
                 has_rules: bool = False, follows_stock: bool = False,
                 blocks_a_user: bool = False) -> None:
        sizes = {name: max(growth * size >> DEFAULT_BITS - plan.address_bits, 16)
                 for name, size in LIST_SIZES.items()}
        sizes["refusals_per_second"] = len(cpus) * plan.refusals_per_second
        config = bench_config(lab, plan, {"device": memif_device("unused")}, sizes)
        config["dataplane"]["lcores"] = cpus
        if has_rules or follows_stock:
            config["redis"] = {"url": "unix:///unused", "stock_key": "stock:{item}"}
        if blocks_a_user:
            config["services"][0]["user"] = "cookie:uid"
        if has_rules:
            config["secret_file"] = lab.write("secret", SECRET)
            config["services"][0] |= {"user": {"from": "cookie:uid", "verify": "signed"},
                                      "routes": [RULED_ROUTE]}
        self.clients = growth << plan.address_bits
        super().__init__([program("rushgate-engine"), Gateway(lab, config).config_path,
                          self.clients, *["bot"] * blocks_a_user])
        if not has_rules:
            self.play("admitted", (30, 1))

    def play(self, work: str, bounds: Bounds, lcores: int = 1, way: str = "whole") -> list[Json]:
        self.write(work, round(bounds[0] * 1000), bounds[1], lcores, way)
        return list(json.loads(self.read("[")))


def alternate(plan: Plan, *plays: Callable[[Bounds], list[Json]]) -> list[list[Sample]]:
    """Each play's samples. They take turns in short slices, so that drift touches all alike."""
    for play in plays:
        play((SLICE_S, plan.conversations))  # to warm up
    rounds = [zip(*([play(bounds) for play in plays] for bounds in slices_of(plan)))
              for _ in range(plan.rounds)]
    return [list(map(Sample, own)) for own in zip(*rounds)]


def stage_costs(plan: Plan, engine: Engine, work: str) -> Contender:
    whole, staged = alternate(plan, lambda bounds: engine.play(work, bounds),
                              lambda bounds: engine.play(work, bounds, way="stages"))
    return Contender(WORKS[work].title, [each.ns_per_packet for each in whole],
                     {stage: [each.stage_ns_per_packet(stage) for each in staged]
                      for stage in staged[0].slices[0][0]["stage_ns"]})


def growth_row(plan: Plan, usual: Engine, grown: Engine, work: str) -> Row:
    samples = alternate(plan, lambda bounds: grown.play(work, bounds),
                        lambda bounds: usual.play(work, bounds))
    larger, smaller = (Contender(f"{engine.clients:,} clients and addresses",
                                 [each.ns_per_packet for each in own])
                       for engine, own in zip((grown, usual), samples))
    return Row(f"Ten times the lists. {WORKS[work].title}", "memory", "ns/packet", [larger],
               [smaller], target=at_most(1.5))


def rules_row(plan: Plan, usual: Engine, ruled: Engine) -> Row:
    samples = alternate(plan, lambda bounds: ruled.play("busy", bounds),
                        lambda bounds: usual.play("rate_limited", bounds))
    full, plain = (Contender(name, [each.ns_per_packet for each in own])
                   for name, own in zip(("those rules", "two limits alone"), samples))
    return Row("Refused after a schedule, a signed user, stock and three limits", "memory",
               "ns/packet", [full], [plain])


def sold_out_row(plan: Plan, usual: Engine, other: Engine, title: str) -> Row:
    samples = alternate(plan, lambda bounds: other.play("sold_out", bounds),
                        lambda bounds: usual.play("sold_out", bounds))
    subject, plain = (Contender(name, [each.ns_per_packet for each in own])
                      for name, own in zip((title, "by a flag alone"), samples))
    return Row(f"Sold out {title}", "memory", "ns/packet", [subject], [plain],
               target=at_most(1.05))


def lcores_row(plan: Plan, engine: Engine, work: str, title: str) -> Row:
    samples = alternate(plan, lambda bounds: engine.play(work, bounds, 2, "hot"),
                        lambda bounds: engine.play(work, bounds, 1, "hot"))
    two, one = (Contender(name, [each.packets_per_second for each in own],
                          {"ns/packet": [each.ns_per_packet for each in own]})
                for name, own in zip(("two lcores", "one lcore"), samples))
    return Row(f"Two lcores refusing on {title}", "memory", "packets/s", [two], [one],
               target=at_least(1.8))


def measure(plan: Plan) -> Iterator[Row]:
    with Lab() as lab:
        with closing(Engine(lab, plan, [plan.server_cpu])) as usual:
            yield Row("Cost by stage", "memory", "ns/packet",
                      [stage_costs(plan, usual, work) for work in WORKS])
            with closing(Engine(lab, plan, [plan.server_cpu], GROWTH)) as grown:
                for work in DOOR_WORKS:
                    yield growth_row(plan, usual, grown, work)
            with closing(Engine(lab, plan, [plan.server_cpu], has_rules=True)) as ruled:
                yield rules_row(plan, usual, ruled)
            with closing(Engine(lab, plan, [plan.server_cpu], follows_stock=True)) as other:
                yield sold_out_row(plan, usual, other, "by stock at zero")
            with closing(Engine(lab, plan, [plan.server_cpu], blocks_a_user=True)) as other:
                yield sold_out_row(plan, usual, other, "while a user is blocked")
        with closing(Engine(lab, plan, [plan.server_cpu, plan.generator_cpu])) as pair:
            yield lcores_row(plan, pair, "sold_out", "one hot item")
            yield lcores_row(plan, pair, "rate_limited", "one exhausted bucket")
