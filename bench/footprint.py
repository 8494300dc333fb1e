"""The dataplane's resident memory, as the kernel counts it, with the generator on memif."""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from bench.generator import Generator
from bench.section import Contender, Plan, Row, at_most
from bench.servers import memif_device, serving
from bench.tables import LEAST_ADDRESS_BITS
from lab.gateway import Gateway, Json
from lab.network import Lab
from lab.process import LabError

FLOODS = "blacklisted", "syn", "sold_out", "rate_limited", "proxied"
FEW_CONNECTIONS = 1024
BASE_SIZES = {"connections": FEW_CONNECTIONS}
DEFAULT_ADDRESSES = 2_000_000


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


def bytes_per_address(lab: Lab, plan: Plan) -> float:
    """A table of the default size against the least, so that nothing of it goes uncounted."""
    few = replace(plan, address_bits=LEAST_ADDRESS_BITS, refusals_per_second=1000)
    least, sizes = 1 << LEAST_ADDRESS_BITS, []
    for capacity in least, DEFAULT_ADDRESSES:
        with serving(lab, few, {"device": memif_device("gateway")},
                     {**BASE_SIZES, "blacklist_addresses": capacity}) as gateway:
            sizes.append(resident_bytes(gateway))
    return (sizes[1] - sizes[0]) / (DEFAULT_ADDRESSES - least)


def measure(plan: Plan) -> Iterator[Row]:
    connections = 1 << plan.address_bits
    with Lab() as lab:
        with loaded(lab, plan, BASE_SIZES) as (gateway, generator):
            before = resident_bytes(gateway)
            packets = sum(generator.play(work, plan.seconds, plan.conversations).packets
                          for work in FLOODS)
            after = resident_bytes(gateway)
        sizes = {**BASE_SIZES, "connections": FEW_CONNECTIONS + connections}
        with loaded(lab, plan, sizes) as crowded:
            linger(*crowded, connections)
            per_connection = (resident_bytes(crowded[0]) - before) / connections
        per_address = bytes_per_address(lab, plan)

    yield Row("An idle connection", "memory", "bytes",
              [Contender(f"with {connections:,} open", [per_connection])], target=at_most(1024))
    yield Row("Room for a blacklisted address", "memory", "bytes",
              [Contender("DPDK: the list, its spare and their sieves", [per_address])],
              target=at_most(32))
    yield Row("Growth under flood", "memory", "bytes",
              [Contender(f"over {packets:,} packets", [after - before],
                         {"resident MB": [after / 2**20]})], target=at_most(0))
