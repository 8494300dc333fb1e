"""The sections of the benchmark, in the order in which they run and are shown."""

from dataclasses import dataclass

from bench import goodput, memif
from bench.section import Measure


@dataclass(frozen=True)
class Section:
    title: str
    measure: Measure


SECTIONS = {
    "memif": Section("Packets over memif", memif.measure),
    "goodput": Section("Downloads over a long path", goodput.measure),
}
