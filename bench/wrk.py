"""Requests on open connections, made by wrk through the kernel's TCP."""

import json
import math
import ssl
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

from bench import shop
from bench.entrants import ENTRANTS, CoreWatch, split
from bench.placement import on_cpu, place
from bench.section import Contender, Plan, Row, at_least, at_most
from bench.tables import ON_SALE_ITEM, SOLD_OUT_ITEM
from lab.addresses import GATEWAY
from lab.gateway import Gateway, Json
from lab.messages import Connection
from lab.network import Lab
from lab.process import LabError
from lab.tls import connect

SCRIPT = Path(__file__).with_suffix(".lua")
OPENSSL_CONF = Path(__file__).parent / "peers/openssl.cnf"
ADMITTED = f"/bag?sku={ON_SALE_ITEM}"

# With less idle time than this, the client's core may have set the pace.
SATURATED_SHARE = 0.95

PLACEMENTS = False, True  # whether steered


@dataclass(frozen=True)
class Work:
    title: str
    target: str
    status: int
    body: bytes
    connections: int

    @property
    def openings(self) -> int:
        """Without TLS, Rushgate closes a connection whose first request it refuses."""
        return 4 * self.connections if self.status != 200 else 0


WORKS = (
    Work("Refusals on keep-alive connections", f"/bag?sku={SOLD_OUT_ITEM}", 410,
         b'{"error":"sold_out"}', connections=64),
    Work("Proxied requests", ADMITTED, 200, shop.ANSWER, connections=64),
    Work("Downloads of 4 MB", "/download", 200, shop.DOWNLOAD, connections=8),
)


@dataclass(frozen=True)
class Sample:
    per_second: float
    p99_ms: float
    server_us_per_request: float
    client_busy_share: float


Placements = list[Sample]  # of one round


def reply_sizes(lab: Lab, work: Work, tls: ssl.SSLContext | None) -> tuple[int, int]:
    """Of an admitted request's reply and of this work's, which is first checked in full."""
    with connect(lab.client, tls) if tls else Connection.open(lab.client) as connection:
        admitted, reply = (connection.ask(shop.request(each)) for each in (ADMITTED, work.target))
    if (admitted.status, reply.status, reply.body) != (200, work.status, work.body):
        raise LabError(f"{work.title}: wrong replies: {admitted.head!r}, {reply.head!r}")
    return len(admitted.head + admitted.body), len(reply.head + reply.body)


def check(work: Work, counts: Json, admitted_size: int, size: int) -> None:
    """wrk tells only errors from successes; the sizes tell one reply from another.

    Looking at each reply in Lua would slow the client, and flatter the slower servers.
    """
    admitted = counts["replies"] - counts["refusals"]
    if work.status == 200:
        is_right, whole_bytes = counts["refusals"] == 0, admitted * size
    else:
        is_right = admitted <= work.openings and counts["refusals"] > 0
        whole_bytes = admitted * admitted_size + counts["refusals"] * size
    # Only a reply of several segments can be cut short by the end of the run.
    unfinished_bytes = work.connections * size if size > 1400 else 0
    if (counts["failures"] or not counts["replies"] or not is_right
            or not 0 <= counts["bytes"] - whole_bytes <= unfinished_bytes):
        raise LabError(f"{work.title}: expected only {work.status}s of {size} bytes, and wrk"
                       f" counted {counts}")


def sample(lab: Lab, plan: Plan, work: Work, gateway: Gateway | None,
           tls: ssl.SSLContext | None = None) -> Sample:
    sizes = reply_sizes(lab, work, tls)
    watch = CoreWatch(plan, gateway)
    done = lab.client.run(*on_cpu(plan.generator_cpu), "env", f"OPENSSL_CONF={OPENSSL_CONF}",
                          "wrk", "--threads", 1, "--timeout", 30,
                          "--connections", work.connections, "--duration", math.ceil(plan.seconds),
                          "--script", SCRIPT, f"{'https' if tls else 'http'}://{GATEWAY}/", "--",
                          shop.request(work.target).decode(), shop.request(ADMITTED).decode(),
                          0 if tls else work.openings)
    server_busy_s, client_busy_s = watch.stop()
    counts = json.loads(done.stdout.splitlines()[-1])
    check(work, counts, *sizes)
    seconds = counts["elapsed_us"] / 1e6
    return Sample(counts["replies"] / seconds, counts["p99_us"] / 1000,
                  server_busy_s / counts["replies"] * 1e6, min(client_busy_s / seconds, 1))


def rows(title: str, samples: dict[str, list[Placements]]) -> Iterator[Row]:
    """Every server is credited with the placement in which it was faster."""
    rates, delays = [], []
    for name, rounds in samples.items():
        placements: list[Sequence[Sample]] = list(zip(*rounds))
        own = max(placements, key=lambda placed: median(each.per_second for each in placed))
        is_limited = median(each.client_busy_share for each in own) > SATURATED_SHARE
        rates.append(Contender(name, [each.per_second for each in own], {
            "server CPU µs/request": [each.server_us_per_request for each in own],
            "client's core, % busy": [100 * each.client_busy_share for each in own]}, is_limited))
        delays.append(Contender(name, [each.p99_ms for each in own], {}, is_limited))
    yield Row(title, "veth", "requests/s", *split(rates), target=at_least(1))
    yield Row(f"{title}: p99", "veth", "ms", *split(delays), target=at_most(1))


def cost_row(title: str, samples: dict[str, list[Placements]]) -> Row:
    """Tells servers apart where the client's core sets the rate. Each has its cheaper placement."""
    costs = [Contender(name, min(([each.server_us_per_request for each in placed]
                                  for placed in zip(*rounds)), key=median))
             for name, rounds in samples.items()]
    return Row(f"{title}: server CPU", "veth", "µs/request", *split(costs), target=at_most(1))


def measure(plan: Plan) -> Iterator[Row]:
    samples: dict[Work, dict[str, list[Placements]]] = {work: defaultdict(list) for work in WORKS}
    with Lab() as lab:
        shop.start(lab, plan)
        for _ in range(plan.rounds):
            for name, serve in ENTRANTS.items():
                with serve(lab, plan) as gateway:
                    for work in WORKS:
                        samples[work][name].append([])
                        for is_steered in PLACEMENTS:
                            place(lab, plan, is_steered)
                            samples[work][name][-1].append(sample(lab, plan, work, gateway))
    for work in WORKS:
        yield from rows(work.title, samples[work])
