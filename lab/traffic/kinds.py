"""The four recordings, and the rules under which their counters come out as expected."""

from collections import Counter
from dataclasses import replace
from itertools import zip_longest
from typing import Callable

from lab.addresses import BACKEND_PORT, BACKENDS, GATEWAY, GATEWAY6, endpoint, on_link
from lab.frames import ACK, FIN, PROTOCOL_TCP, SYN, Segment, ip_packet, with_checksum
from lab.gateway import Json
from lab.messages import request
from lab.traffic.recording import Recording

# The two halves of the lab's crowd.
STRANGERS = ("198.19.0.0/18", "2001:db8:100::/49")
BLACKLISTED = ("198.19.64.0/18", "2001:db8:100:8000::/49")

SOLD_OUT_ITEM, ITEM_ON_SALE = "1", "2"
TRIES_PER_USER = 2
BOTS = 10
CLIENTS_AT_ONCE = 16


def configuration(key: bytes) -> Json:
    """The limit does not refill within a run, so the counts do not depend on its speed."""
    limit = {"per": "user", "rate": "1/24h", "burst": TRIES_PER_USER}
    return {
        "dataplane": {"test_cookie_key": key.hex()},
        "ports": [{"device": "net_af_packet0,iface=eth0",
                   "addresses": [on_link(GATEWAY), on_link(GATEWAY6)]}],
        "blacklist": {"entries": list(BLACKLISTED)},
        "pools": [{"name": "shop", "servers": [endpoint(BACKENDS[0], BACKEND_PORT)]}],
        "services": [{"name": "shop", "pool": "shop", "user": "cookie:uid",
                      "listen": [endpoint(GATEWAY, 80), endpoint(GATEWAY6, 80)],
                      "routes": [{"name": "buy", "path": "/buy/{item}", "limits": [limit]}]}],
    }


def order(item: str, user: str) -> bytes:
    return request(f"/buy/{item}", {"Cookie": f"uid={user}"})


def syn_flood(recording: Recording, count: int) -> None:
    for _ in range(count):
        recording.add(recording.syn_from(recording.address_in(STRANGERS)).packet())
    recording.expect("events", "syns_answered", count)


def blacklisted_flood(recording: Recording, count: int) -> None:
    """SYNs, ACKs and requests, the last two with valid cookies."""
    for _ in range(count):
        segments = recording.conversation(recording.address_in(BLACKLISTED),
                                          order(ITEM_ON_SALE, "blacklisted"))
        recording.add(recording.dice.choice(segments).packet())
    recording.expect("drops", "blacklisted", count)


def as_fragment(packet: bytes) -> bytes:
    return with_checksum(packet[:6] + b"\x20\0" + packet[8:10] + bytes(2) + packet[12:20],
                         10) + packet[20:]


def garbage(recording: Recording, count: int) -> None:
    """Each frame is for the gateway, and has one fault."""
    dice = recording.dice
    for _ in range(count):
        syn = recording.syn_from(recording.address_in((STRANGERS[0], STRANGERS[0])))
        noise = dice.randbytes(dice.randrange(1, 1400))
        data = replace(syn, flags=ACK, options=b"", payload=noise)
        # A random cookie passes for an early segment once in 256 times. This one never does.
        stale = recording.conversation(syn.source, noise)[-1]
        stale.sequence += dice.randrange(2**17, 2**23)
        reason, packet = dice.choice([
            ("bad_checksum", data.packet()[:-1] + bytes([noise[-1] ^ 1])),
            ("malformed", replace(syn, flags=SYN | FIN).packet()),
            ("malformed", replace(data, flags=0).packet()),
            ("malformed", ip_packet(syn.source, GATEWAY, PROTOCOL_TCP, noise[:19])),
            ("fragment", as_fragment(data.packet())),
            ("bad_source", replace(syn, source=GATEWAY).packet()),
            ("closed_port", replace(syn, destination_port=81).packet()),
            ("tiny_mss", replace(syn, options=bytes.fromhex("02040040")).packet()),
            ("stranger", stale.packet()),
        ])
        recording.add(packet)
        recording.expect("drops", reason)


def mixed_sale(recording: Recording, count: int) -> None:
    """A few buyers, and many who come for the sold-out item, are bots or are blacklisted."""
    dice, tries = recording.dice, Counter[str]()

    def client(number: int) -> list[Segment]:
        role, = dice.choices(["buyer", "late", "bot", "blacklisted", "broken"], [5, 45, 35, 12, 3])
        if role == "blacklisted":
            recording.expect("drops", "blacklisted")
            return [recording.syn_from(recording.address_in(BLACKLISTED))]
        user = f"bot{dice.randrange(BOTS)}" if role == "bot" else f"user{number}"
        tries[user] += 1
        verdict, sent = {
            "late": ("sold_out", order(SOLD_OUT_ITEM, user)),
            "broken": ("invalid", b"GET /buy/2 HTTP/1.1\r\nno colon\r\n\r\n"),
        }.get(role, ("admitted" if tries[user] <= TRIES_PER_USER else "rate_limited",
                     order(ITEM_ON_SALE, user)))
        recording.expect("requests", verdict)
        recording.expect("events", "syns_answered")
        return recording.conversation(recording.address_in(STRANGERS), sent)

    for first in range(0, count, CLIENTS_AT_ONCE):
        group = map(client, range(first, min(first + CLIENTS_AT_ONCE, count)))
        for step in zip_longest(*group):
            for segment in filter(None, step):
                recording.add(segment.packet())


KINDS: dict[str, Callable[[Recording, int], None]] = {
    "syn_flood": syn_flood,
    "blacklisted_flood": blacklisted_flood,
    "garbage": garbage,
    "mixed_sale": mixed_sale,
}
