"""The dataplane's resident memory, as the kernel counts it, with the generator on memif."""

import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

from bench.generator import Generator
from bench.section import Contender, Plan, Row, at_most
from bench.servers import memif_device, serving
from lab.gateway import Gateway, Json
from lab.network import Lab
from lab.process import LabError

FLOODS = "blacklisted", "syn", "sold_out", "rate_limited", "proxied"
FEW_CONNECTIONS = 1024
ADDED_ADDRESSES = 8_000_000  # enough for pages of 2 MB to round off little


def resident_bytes(gateway: Gateway) -> int:
    """Of its own. Pages of the program's files come and go with the page cache."""
    status = Path(f"/proc/{gateway.status()['dataplane']['pid']}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"^Rss(?:Anon|Shmem):\s*(\d+) kB", status, re.M)))


@contextmanager
def loaded(lab: Lab, plan: Plan, sizes: Json) -> Iterator[tuple[Gateway, Generator]]:
    with ExitStack() as generators:
        with serving(lab, plan, {"device": memif_device("gateway")}, sizes) as gateway:
            generator = Generator(lab.gateway, plan, "memif", "gateway")
            generators.callback(generator.close)
            generator.play("admitted", seconds=30, conversations=1)
            # Touches the pages of the link and of the stack, which are not the flood's doing.
            for work in FLOODS:
                generator.play(work, 30, min(plan.conversations, 2 * FEW_CONNECTIONS))
            yield gateway, generator


def linger(gateway: Gateway, generator: Generator, count: int) -> None:
    generator.play("lingering", seconds=60, conversations=count)
    if (held := gateway.stats()["gauges"]["connections"]) != count:
        raise LabError(f"the gateway holds {held:,} of {count:,} idle connections")


def measure(plan: Plan) -> Iterator[Row]:
    connections = 1 << plan.address_bits
    base = {"connections": FEW_CONNECTIONS, "blacklist_addresses": 2_000_000}
    with Lab() as lab:
        with loaded(lab, plan, base) as (gateway, generator):
            before = resident_bytes(gateway)
            packets = sum(generator.play(work, plan.seconds, plan.conversations).packets
                          for work in FLOODS)
            after = resident_bytes(gateway)
        with loaded(lab, plan, {**base, "connections": FEW_CONNECTIONS + connections}) as crowded:
            linger(*crowded, connections)
            per_connection = (resident_bytes(crowded[0]) - before) / connections
        with loaded(lab, plan, {**base, "blacklist_addresses": 2_000_000 + ADDED_ADDRESSES}) as big:
            per_address = (resident_bytes(big[0]) - before) / ADDED_ADDRESSES

    yield Row("An idle connection", "memory", "bytes",
              [Contender(f"with {connections:,} open", [per_connection])], target=at_most(1024))
    yield Row("Room for a blacklisted address", "memory", "bytes",
              [Contender("in the list and its spare", [per_address])], target=at_most(32))
    yield Row("Growth under flood", "memory", "bytes",
              [Contender(f"over {packets:,} packets", [after - before],
                         {"resident MB": [after / 2**20]})], target=at_most(0))
