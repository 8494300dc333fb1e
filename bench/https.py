"""HTTPS beside nginx and HAProxy: one certificate, TLS 1.3, X25519 and AES-128-GCM for all."""

import os
import select
import ssl
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Iterator

from bench import shop, wrk
from bench.entrants import Serve, split
from bench.peers import PEERS
from bench.placement import on_cpu, place
from bench.section import Contender, Plan, Row, at_least, at_most
from bench.servers import serving, veth_port
from lab.gateway import DRIVERS, Gateway
from lab.messages import Connection
from lab.network import Lab
from lab.process import PATIENCE_S, Argument, LabError
from lab.tls import Authority, connect, https_service

REFUSALS = wrk.WORKS[0]
KEEP_ALIVE_TITLE = "HTTPS refusals on keep-alive connections"
BUYERS = 32
BUYER_PAUSE_S = 0.02
FLOOD_STRETCH = 4  # within one second, the p99 is merely the machine's longest stall
FLOOD_MARGIN_S = 0.3  # on either side of the buyers' time


@dataclass(frozen=True)
class Rate:
    per_second: float
    client_busy_share: float


@dataclass
class Samples:
    """One server's, with an element for each round."""

    full: list[Rate] = field(default_factory=list)
    resumed: list[Rate] = field(default_factory=list)
    buyers_p99_ms: list[float] = field(default_factory=list)
    buyers_median_ms: list[float] = field(default_factory=list)
    flood_per_s: list[float] = field(default_factory=list)
    refusals: list[wrk.Placements] = field(default_factory=list)


@contextmanager
def on_the_clients_core(plan: Plan) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {plan.generator_cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def clients_command(plan: Plan, *arguments: Argument) -> list[Argument]:
    """A process of their own, since only OpenSSL's configuration can make Python offer X25519."""
    return [*on_cpu(plan.generator_cpu), "env", f"OPENSSL_CONF={wrk.OPENSSL_CONF}",
            f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-m", "bench.handshakes",
            *arguments]


def handshake_rate(lab: Lab, plan: Plan, kind: str) -> Rate:
    """Each connection shakes hands, is told "sold out", and is closed by the server."""
    request = shop.request(REFUSALS.target).decode()[:-2] + "Connection: close\r\n\r\n"
    command = clients_command(plan, kind, str(plan.seconds), plan.conversations, request,
                              REFUSALS.body.decode())
    printed = lab.client.run(*command, timeout_s=60 + 20 * plan.seconds).stdout
    return Rate(*map(float, printed.split()))


def time_orders(buyers: list[Connection], seconds: float) -> list[float]:
    """Each buyer orders once in a pause, or as soon after as its last order is answered."""
    request, started = shop.request(wrk.ADMITTED), time.monotonic()
    resting = {buyer: started + BUYER_PAUSE_S * n / len(buyers) for n, buyer in enumerate(buyers)}
    waiting: dict[object, tuple[Connection, float]] = {}
    waits_ms = []
    while resting or waiting:
        for buyer in [buyer for buyer, due in resting.items() if due <= time.monotonic()]:
            del resting[buyer]
            waiting[buyer.socket] = buyer, time.monotonic()
            buyer.send(request)
        pause_s = min(resting.values()) - time.monotonic() if resting else PATIENCE_S
        ready = select.select(list(waiting), [], [], max(pause_s, 0))[0]
        if not (ready or resting):
            raise LabError("a buyer got no answer during the flood")
        for buyer, asked_at in map(waiting.pop, ready):
            if buyer.read_response().body != shop.ANSWER:
                raise LabError("a buyer was refused during the flood")
            waits_ms.append(1000 * (time.monotonic() - asked_at))
            if time.monotonic() < started + seconds:
                resting[buyer] = asked_at + BUYER_PAUSE_S
    return waits_ms


def sample_flood(lab: Lab, plan: Plan, context: ssl.SSLContext, samples: Samples) -> None:
    with ExitStack() as cleanup:
        buyers = [cleanup.enter_context(connect(lab.client, context)) for _ in range(BUYERS)]
        time_orders(buyers, 0)  # opens the backend connections
        buying_s = FLOOD_STRETCH * plan.seconds
        flood_s = buying_s + 2 * FLOOD_MARGIN_S
        flood = lab.client.start(*clients_command(plan, "flood", str(flood_s)))
        flood.wait_until(lambda: "flooding" in flood.log, "the flood")
        time.sleep(FLOOD_MARGIN_S / 2)
        with on_the_clients_core(plan):
            waits_ms = time_orders(buyers, buying_s)
        if flood.wait() != 0:
            raise LabError(f"the flood failed:\n{flood.log}")
    samples.buyers_p99_ms.append(quantiles(waits_ms, n=100, method="inclusive")[-1])
    samples.buyers_median_ms.append(median(waits_ms))
    samples.flood_per_s.append(float(flood.log.split()[-1]))


def sample(lab: Lab, plan: Plan, context: ssl.SSLContext, gateway: Gateway | None,
           samples: Samples) -> None:
    samples.refusals.append([])
    for is_steered in wrk.PLACEMENTS:
        place(lab, plan, is_steered)
        samples.refusals[-1].append(wrk.sample(lab, plan, REFUSALS, gateway, context))
    place(lab, plan)
    samples.full.append(handshake_rate(lab, plan, "full"))
    samples.resumed.append(handshake_rate(lab, plan, "resumed"))
    sample_flood(lab, plan, context, samples)


def rate_row(title: str, rates: dict[str, list[Rate]]) -> Row:
    contenders = [Contender(name, [each.per_second for each in own],
                            {"µs each": [1e6 / each.per_second for each in own],
                             "clients, % busy": [100 * each.client_busy_share for each in own]},
                            median(each.client_busy_share for each in own) > wrk.SATURATED_SHARE)
                  for name, own in rates.items()]
    return Row(title, "veth", "connections/s", *split(contenders), target=at_least(1))


def rows(samples: dict[str, Samples]) -> Iterator[Row]:
    yield rate_row("HTTPS refusals, each with a full handshake",
                   {name: own.full for name, own in samples.items()})
    yield rate_row("HTTPS refusals, each with a resumed handshake",
                   {name: own.resumed for name, own in samples.items()})
    refusals = {name: own.refusals for name, own in samples.items()}
    yield next(wrk.rows(KEEP_ALIVE_TITLE, refusals))
    yield wrk.cost_row(KEEP_ALIVE_TITLE, refusals)
    waits = [Contender(name, own.buyers_p99_ms, {"median ms": own.buyers_median_ms,
                                                 "flood's hellos answered/s": own.flood_per_s})
             for name, own in samples.items()]
    yield Row("Established buyers during a handshake flood: p99", "veth", "ms", *split(waits),
              target=at_most(1))


def measure(plan: Plan) -> Iterator[Row]:
    samples: dict[str, Samples] = defaultdict(Samples)
    with Lab() as lab:
        authority = Authority(lab.directory)
        certificate, context = authority.issue(), authority.client_context(ssl.TLSVersion.TLSv1_3)
        entrants: dict[str, Serve] = {
            f"Rushgate, {driver}": partial(serving, port=veth_port(driver),
                                           service=https_service(certificate))
            for driver in DRIVERS}
        entrants |= {peer.name: partial(peer.serving, certificate=certificate)
                     for peer in PEERS if peer.speaks_https}
        shop.start(lab, plan)
        for _ in range(plan.rounds):
            for name, serve in entrants.items():
                with serve(lab, plan) as gateway:
                    sample(lab, plan, context, gateway, samples[name])
    yield from rows(samples)
