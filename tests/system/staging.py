"""Captures that are written by hand, and `rushgate replay` run on them."""

import json
import struct
from dataclasses import replace
from itertools import count

import yaml

from lab.addresses import GATEWAY, crowd
from lab.frames import ACK, FIN, SYN, Segment, ethernet
from lab.gateway import SMALL_TABLES, merged, program
from lab.process import run
from lab.traffic.recording import LINK_ETHERNET, pcap_header, pcap_record

CLIENT_HELLO = b"\x16\x03\x01\x00\x40\x01" + bytes(63)
MACS = "02:00:00:00:00:02", "02:00:00:00:00:01"


def nonzero(counts):
    return {name: number for name, number in counts.items() if number}


class Talk:
    """One connection. Its sequence numbers wrap early on."""

    def __init__(self, stage, client, server, port, client_port):
        self.stage = stage
        self.next = Segment(client, client_port, server, port, 2**32 - 20, 1)

    def open(self, at_s=0):
        self.stage.record(at_s, replace(self.next, sequence=self.next.sequence - 1, flags=SYN))
        return self

    def write(self, data, flags=ACK):
        """The next segment, which is not yet recorded."""
        segment = replace(self.next, payload=data, flags=flags)
        self.next.sequence += len(data)
        return segment

    def say(self, at_s, data, flags=ACK):
        self.stage.record(at_s, self.write(data, flags))
        return self

    def close(self, at_s):
        return self.say(at_s, b"", ACK | FIN)

    def acknowledge(self, at_s, flags=ACK, sequence=1):
        client = self.next
        self.stage.record(at_s, Segment(client.destination, client.destination_port, client.source,
                                        client.source_port, sequence, client.sequence, flags))
        return self


class Stage:
    def __init__(self, directory):
        self.directory = directory
        self.path = directory / "capture.pcap"
        self.packets = []
        self._ports = count(40000)
        self.configure()

    def configure(self, routes=(), service=None, **changes):
        shop = {"name": "shop", "pool": "shop", "listen": f"{GATEWAY}:80", "user": "cookie:uid"}
        config = merged({
            "dataplane": {"tables": SMALL_TABLES},
            "ports": [{"device": "0000:3b:00.0", "addresses": [f"{GATEWAY}/24"]}],
            "pools": [{"name": "shop", "servers": ["198.18.0.10:8080"]}],
            "services": [merged(shop, {"routes": list(routes) or None, **(service or {})})],
        }, changes)
        self.config_path = self.write("stage.yaml", yaml.safe_dump(json.loads(json.dumps(config))))

    def write(self, name, content):
        path = self.directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def talk(self, client=crowd(1), server=GATEWAY, port=80, client_port=None):
        return Talk(self, client, server, port, client_port or next(self._ports))

    def ask(self, at_s, data, **ends):
        self.talk(**ends).open(at_s).say(at_s, data).close(at_s)

    def record(self, at_s, *segments):
        self.packets += [(at_s, segment.packet()) for segment in segments]

    def save(self, link=LINK_ETHERNET, wrap=lambda packet: ethernet(*MACS, packet), snaplen=None):
        in_order = sorted(self.packets, key=lambda packet: packet[0])
        self.path.write_bytes(pcap_header(link) + b"".join(
            pcap_record(at_s, wrap(packet), snaplen) for at_s, packet in in_order))
        return self.path

    def run(self, *options, path=None, check=True):
        return run(program(), "replay", "-c", self.config_path, path or self.save(), *options,
                   check=check)

    def replay(self, *options, path=None):
        return Report(self.run("--json", *options, path=path).stdout)


def pcapng_section(byte_order, interfaces, frames):
    """Interfaces are (link type, if_tsresol), and frames (interface, ticks, bytes)."""
    def block(kind, layout, *fields, tail=b""):
        body = struct.pack(byte_order + layout, *fields) + tail + bytes(-len(tail) % 4)
        length = struct.pack(byte_order + "I", len(body) + 12)
        return struct.pack(byte_order + "I", kind) + length + body + length

    return b"".join([
        block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1),
        *(block(1, "HxxIHHBxxxI", link, 1000 + link, 9, 1, resolution, 0)
          for link, resolution in interfaces),
        block(4, "I", 0),
        *(block(6, "5I", interface, ticks >> 32, ticks % 2**32, len(frame), len(frame), tail=frame)
          for interface, ticks, frame in frames)])


class Report:
    def __init__(self, text):
        self.json = json.loads(text)
        self.verdicts = nonzero(self.json["requests"])
        self.played = nonzero(self.json["replay"]["played"])
        self.not_played = nonzero(self.json["replay"]["not_played"])
        self.warnings = self.json["replay"]["warnings"]
        self.servers = {server["address"]: server["service"]
                        for server in self.json["replay"]["servers"]}


def ether_type(packet):
    return struct.pack("!H", 0x86DD if packet[0] >> 4 == 6 else 0x0800)


# By name: the number of a link type, and how it wraps an IP packet.
LINKS = {
    "vlan": (1, lambda packet: ethernet(*MACS, packet, vlan=7)),
    "padded": (1, lambda packet: ethernet(*MACS, packet) + b"junk"),
    "cooked": (113, lambda packet: bytes(14) + ether_type(packet) + packet),
    "cooked2": (276, lambda packet: ether_type(packet) + bytes(18) + packet),
    "bsd_loopback": (0, lambda packet: struct.pack("=I", 2) + packet),
    "tunnel": (101, lambda packet: packet),
}
