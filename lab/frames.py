"""Ethernet frames made and read by hand, for Host.raw_socket and for captures."""

import struct
from dataclasses import dataclass
from ipaddress import ip_address

from lab.addresses import is_ipv6

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
ETHER_IPV4, ETHER_ARP, ETHER_VLAN, ETHER_IPV6 = 0x0800, 0x0806, 0x8100, 0x86DD
PROTOCOL_ICMP, PROTOCOL_TCP, PROTOCOL_ICMPV6 = 1, 6, 58

TCP_HEADER = struct.Struct("!HHIIBBHHH")


def with_checksum(data: bytes, offset: int, pseudo_header: bytes = b"") -> bytes:
    """Fills in the Internet checksum (RFC 1071), whose field must be zero."""
    summed = pseudo_header + data + bytes(len(data) % 2)
    checksum = -int.from_bytes(summed, "big") % 0xFFFF
    return data[:offset] + checksum.to_bytes(2, "big") + data[offset + 2:]


def pseudo_header(source: str, destination: str, protocol: int, length: int) -> bytes:
    """IPv4's layout; that of IPv6 has the same sum."""
    return (ip_address(source).packed + ip_address(destination).packed +
            struct.pack("!HH", protocol, length))


def ip_packet(source: str, destination: str, protocol: int, payload: bytes) -> bytes:
    ends = ip_address(source).packed + ip_address(destination).packed
    if is_ipv6(source):
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 255) + ends + payload
    header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), 0, 0x4000, 64, protocol, 0)
    return with_checksum(header + ends, 10) + payload


def ethernet(source_mac: str, destination_mac: str, payload: bytes, ether_type: int | None = None,
             vlan: int | None = None) -> bytes:
    """Without a type, the payload is an IP packet."""
    ether_type = ether_type or (ETHER_IPV6 if payload[0] >> 4 == 6 else ETHER_IPV4)
    tag = b"" if vlan is None else struct.pack("!HH", ETHER_VLAN, vlan)
    macs = bytes.fromhex((destination_mac + source_mac).replace(":", ""))
    return macs + tag + ether_type.to_bytes(2, "big") + payload


@dataclass
class Segment:
    source: str
    source_port: int
    destination: str
    destination_port: int
    sequence: int = 0
    acknowledgment: int = 0
    flags: int = ACK
    payload: bytes = b""
    window: int = 65535
    options: bytes = b""

    def packet(self) -> bytes:
        options = self.options + bytes(-len(self.options) % 4)
        tcp = TCP_HEADER.pack(self.source_port, self.destination_port, self.sequence % 2**32,
                              self.acknowledgment % 2**32, (20 + len(options)) << 2, self.flags,
                              self.window, 0, 0) + options + self.payload
        pseudo = pseudo_header(self.source, self.destination, PROTOCOL_TCP, len(tcp))
        return ip_packet(self.source, self.destination, PROTOCOL_TCP,
                         with_checksum(tcp, 16, pseudo))


def parse_segment(frame: bytes) -> Segment | None:
    """None for a frame that is not TCP."""
    start = 18 if int.from_bytes(frame[12:14], "big") == ETHER_VLAN else 14
    ether_type, packet = int.from_bytes(frame[start - 2:start], "big"), frame[start:]
    if ether_type == ETHER_IPV4 and packet[9] == PROTOCOL_TCP:
        source, destination = packet[12:16], packet[16:20]
        tcp = packet[(packet[0] & 15) * 4:int.from_bytes(packet[2:4], "big")]
    elif ether_type == ETHER_IPV6 and packet[6] == PROTOCOL_TCP:
        source, destination = packet[8:24], packet[24:40]
        tcp = packet[40:40 + int.from_bytes(packet[4:6], "big")]
    else:
        return None
    source_port, destination_port, sequence, acknowledgment, offset, flags, window, _, _ = (
        TCP_HEADER.unpack_from(tcp))
    header_length = (offset >> 4) * 4
    return Segment(str(ip_address(source)), source_port, str(ip_address(destination)),
                   destination_port, sequence, acknowledgment, flags, tcp[header_length:], window,
                   tcp[20:header_length])
