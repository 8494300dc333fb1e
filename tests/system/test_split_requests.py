"""A request means the same wherever the network cuts it, and whichever part comes first."""

from itertools import count

import pytest

from lab.addresses import GATEWAY
from lab.frames import ACK, RST, SYN, Segment, ethernet, parse_segment
from lab.messages import fetch, request
from shop import JSON, ORDER, allowance, as_user

# No kernel owns it, so none resets the connections made by hand.
SOURCE = "198.19.200.1"


class HandMadeClient:
    def __init__(self, lab):
        self.lab = lab
        self.wire = lab.client.raw_socket()
        self.ports = count(20_000)

    def send(self, offset, payload=b"", flags=ACK):
        segment = Segment(SOURCE, self.port, GATEWAY, 80, offset, self.expected, flags, payload)
        self.wire.send(ethernet(self.lab.client.mac, self.lab.gateway.mac, segment.packet()))

    def receive(self):
        while True:
            segment = parse_segment(self.wire.recv(2048))
            if segment and (segment.destination, segment.destination_port) == (SOURCE, self.port):
                assert not segment.flags & RST
                return segment

    def status_for(self, data, cut, swapped):
        self.port, self.expected = next(self.ports), 0
        self.send(-1, flags=SYN)
        self.expected = self.receive().sequence + 1
        if swapped:
            self.send(cut, data[cut:])
        self.send(0, data[:cut])
        # After a swap, this is the retransmission that any TCP would make.
        self.send(cut, data[cut:])
        while not (reply := self.receive()).payload:
            pass
        self.send(reply.acknowledgment, flags=RST)
        return int(reply.payload.split()[1])


@pytest.mark.parametrize("swapped", [False, True])
def test_a_post_cut_at_every_byte_gets_one_verdict_and_spends_one_token(lab, backend, start_gateway,
                                                                        swapped):
    gateway = start_gateway([ORDER | {"limits": [allowance("user", 2)]}],
                            service={"user": "cookie:uid"})
    gateway.cli("soldout", 42)
    client = HandMadeClient(lab)

    def order(cut, item):
        return "/order", JSON | as_user(f"{cut:03}"), b'{"sku": %d}' % item

    cuts = range(1, len(request(*order(0, 41))))
    for cut in cuts:
        assert client.status_for(request(*order(cut, 42)), cut, swapped) == 410, cut
        assert client.status_for(request(*order(cut, 41)), cut, swapped) == 200, cut
        assert [fetch(lab.client, *order(cut, 41)).status for _ in range(2)] == [200, 429], cut
    assert [seen.body for seen in backend.requests] == [b'{"sku": 41}'] * 2 * len(cuts)
    assert gateway.verdicts() == {
        "sold_out": len(cuts), "admitted": 2 * len(cuts), "rate_limited": len(cuts)}
