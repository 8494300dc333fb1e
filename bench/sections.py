"""The sections of the benchmark, in the order in which they run and are shown."""

from dataclasses import dataclass

from bench import flood, footprint, goodput, https, in_memory, memif, sync, veth, wrk, xdp
from bench.section import Measure


@dataclass(frozen=True)
class Section:
    title: str
    measure: Measure


SECTIONS = {
    "memif": Section("Packets over memif", memif.measure),
    "veth": Section("Conversations over a veth", veth.measure),
    "wrk": Section("Open connections, beside the peers", wrk.measure),
    "flood": Section("Buyers during a flood", flood.measure),
    "https": Section("HTTPS, beside the peers", https.measure),
    "xdp": Section("The XDP driver", xdp.measure),
    "goodput": Section("Downloads over a long path", goodput.measure),
    "sync": Section("Following Redis", sync.measure),
    "engine": Section("The engine alone, in memory", in_memory.measure),
    "footprint": Section("Memory", footprint.measure),
}
