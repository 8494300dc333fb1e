"""Frames in order of time, and the counters that they must raise."""

import random
import struct
from collections import Counter, defaultdict
from dataclasses import replace
from ipaddress import ip_network

from lab.addresses import GATEWAY, GATEWAY6, is_ipv6
from lab.frames import ACK, PSH, SYN, Segment, ethernet
from lab.traffic.cookie import SYN_OPTIONS, cookie_for

# No host has it, so no kernel resets the connections that a recording opens.
SENDER_MAC = "02:00:00:00:ff:fe"
SHORTEST_FRAME_BYTES = 60

START_S = 1_798_797_600  # 2027-01-01T10:00:00Z
FRAMES_PER_S = 5000

LINK_ETHERNET = 1
PCAP_HEADER = struct.Struct("=IHHiIII")
PCAP_RECORD = struct.Struct("=IIII")


def pcap_header(link: int = LINK_ETHERNET) -> bytes:
    """Classic pcap, which is all that Pktgen reads."""
    return PCAP_HEADER.pack(0xA1B2C3D4, 2, 4, 0, 0, 262144, link)


def pcap_record(offset_s: float, frame: bytes, snaplen: int | None = None) -> bytes:
    seconds, microseconds = divmod(round(offset_s * 1e6), 10**6)
    kept = frame[:snaplen]
    return PCAP_RECORD.pack(START_S + seconds, microseconds, len(kept), len(frame)) + kept


class Recording:
    def __init__(self, seed: str, key: bytes, gateway_mac: str) -> None:
        self.dice = random.Random(seed)
        self.frames: list[bytes] = []
        # By group and name, as in `rushgate stats --json`.
        self.expected: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._key = key
        self._gateway_mac = gateway_mac

    def address_in(self, ranges: tuple[str, str]) -> str:
        """From the IPv4 range, or one time in five from the IPv6 range."""
        network = ip_network(ranges[self.dice.random() < 0.2])
        return str(network[self.dice.randrange(1, network.num_addresses - 1)])

    def syn_from(self, source: str) -> Segment:
        return Segment(source, self.dice.randrange(1024, 65536),
                       GATEWAY6 if is_ipv6(source) else GATEWAY, 80, self.dice.getrandbits(32),
                       flags=SYN, options=SYN_OPTIONS)

    def conversation(self, source: str, request: bytes) -> list[Segment]:
        """A handshake and a request. A recording cannot know the reply, so it says no more."""
        syn = self.syn_from(source)
        ack = replace(syn, sequence=syn.sequence + 1, flags=ACK, options=b"",
                      acknowledgment=cookie_for(self._key, syn) + 1)
        return [syn, ack, replace(ack, flags=ACK | PSH, payload=request)]

    def add(self, packet: bytes) -> None:
        frame = ethernet(SENDER_MAC, self._gateway_mac, packet)
        self.frames.append(frame.ljust(SHORTEST_FRAME_BYTES, b"\0"))

    def expect(self, group: str, name: str, count: int = 1) -> None:
        self.expected[group][name] += count

    def pcap(self) -> bytes:
        return pcap_header() + b"".join(pcap_record(number / FRAMES_PER_S, frame)
                                        for number, frame in enumerate(self.frames))
