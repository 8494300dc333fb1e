"""What tcpdump saw on a host's interface."""

import secrets
import struct
from typing import Iterator, Self

from lab.frames import Segment, ethernet, parse_segment
from lab.host import Host
from lab.network import Lab
from lab.process import LabError, run

ETHER_EXPERIMENT = 0x88B5
PCAP_FILE_HEADER_BYTES = 24
PCAP_RECORD_HEADER = struct.Struct("=8xI4x")


def pcap_frames(data: bytes) -> Iterator[bytes]:
    position = PCAP_FILE_HEADER_BYTES
    while position < len(data):
        length, = PCAP_RECORD_HEADER.unpack_from(data, position)
        position += PCAP_RECORD_HEADER.size + length
        yield data[position - length:position]


class Capture:
    """Records during a `with`, and is read after it."""

    def __init__(self, lab: Lab, host: Host, expression: str = "tcp",
                 interface: str = "eth0") -> None:
        self._host = host
        self._expression = expression
        self._interface = interface
        self.path = lab.directory / f"{secrets.token_hex(4)}.pcap"

    def __enter__(self) -> Self:
        self._tcpdump = self._host.start(
            "tcpdump", "-i", self._interface, "-w", self.path, "-Z", "root", "-s", 2048,
            "-B", 32768, "--immediate-mode", "--packet-buffered",
            f"ether proto {ETHER_EXPERIMENT} or ({self._expression})")
        self._tcpdump.wait_until(lambda: "listening on" in self._tcpdump.log, "tcpdump")
        return self

    def __exit__(self, *exception: object) -> None:
        # Once a last frame of our own is in the file, everything before it is too.
        mac = self._host.macs[self._interface]
        marker = ethernet(mac, mac, secrets.token_bytes(46), ETHER_EXPERIMENT)
        self._host.raw_socket(self._interface).send(marker)
        self._tcpdump.wait_until(lambda: marker in self.path.read_bytes(), "tcpdump to catch up")
        self._tcpdump.stop()
        if "\n0 packets dropped by kernel" not in self._tcpdump.log:
            raise LabError(f"the capture has holes:\n{self._tcpdump.log}")
        self.frames = [frame for frame in pcap_frames(self.path.read_bytes()) if frame != marker]

    def segments(self, source: str | None = None) -> list[Segment]:
        return [segment for segment in map(parse_segment, self.frames)
                if segment and source in (None, segment.source)]

    def lines(self, expression: str = "tcp") -> list[str]:
        """In tcpdump's own words."""
        return run("tcpdump", "-n", "-Z", "root", "-r", self.path, expression).stdout.splitlines()
