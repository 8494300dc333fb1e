"""How Rushgate says no: what it costs, and what the client reads."""

import json

import pytest

from lab.addresses import GATEWAY, crowd
from lab.capture import Capture
from lab.frames import FIN, RST
from lab.messages import Connection, fetch, request
from lab.process import wait_until
from shop import BUY, JSON, ORDER, URL, allowance, curl, noise


def test_tcpdump_shows_a_first_request_refused_in_one_packet(lab, backend, start_gateway):
    gateway = start_gateway([BUY])
    gateway.cli("soldout", 42)
    with Capture(lab, lab.client) as capture:
        output = curl(lab.client, "--include", f"{URL}/buy/42")
        wait_until(lambda: set(lab.client.tcp_states(GATEWAY)) <= {"TIME-WAIT"}, "the close")

    assert output.startswith("HTTP/1.1 410 ") and output.endswith('{"error":"sold_out"}')
    sent = capture.segments(GATEWAY)
    # By sequence number, since a client that is kept waiting asks again and gets a copy.
    refusal, = {segment.sequence: segment for segment in sent if segment.payload}.values()
    assert refusal.payload.decode().replace("\r\n", "\n") == output and refusal.flags & FIN
    assert "Flags [FP.]" in next(line for line in capture.lines() if "HTTP/1.1 410" in line)
    assert not any(segment.flags & RST for segment in capture.segments())
    assert gateway.stats()["events"]["connections_opened"] == 0
    assert backend.visits == []


def test_default_refusals_are_json_that_no_cache_keeps(lab, backend, start_gateway):
    gateway = start_gateway([BUY | {"limits": [allowance("item", 1)]}, ORDER],
                            blacklist={"entries": [crowd(1)], "action": "refuse"})
    gateway.cli("soldout", 2)
    fetch(lab.client, "/buy/1")
    for reply, status, verdict in [(fetch(lab.client, "/buy/1"), 429, "rate_limited"),
                                   (fetch(lab.client, "/buy/2"), 410, "sold_out"),
                                   (fetch(lab.client, "/order"), 400, "invalid"),
                                   (fetch(lab.client, source=crowd(1)), 403, "blacklisted")]:
        assert (reply.status, json.loads(reply.body)) == (status, {"error": verdict})
        assert reply.header("Content-Type").startswith("application/json")
        assert reply.header("Cache-Control") == "no-store"


def test_replies_can_be_replaced_by_text_or_by_a_file_of_many_segments(lab, backend, start_gateway):
    page = noise(40_000)
    lab.write("wait.html", page)
    gateway = start_gateway([BUY | {"limits": [allowance("item", 1)]}], responses={
        "sold_out": {"status": 200, "body": '{"code":"售罄"}', "headers": {"X-Sale": "over"}},
        "rate_limited": {"file": "wait.html", "content_type": "text/html"}})
    gateway.cli("soldout", 2)

    sold_out = fetch(lab.client, "/buy/2")
    assert (sold_out.status, sold_out.body.decode()) == (200, '{"code":"售罄"}')
    assert sold_out.header("X-Sale") == "over"
    fetch(lab.client, "/buy/1")
    limited = fetch(lab.client, "/buy/1")
    assert (limited.status, limited.header("Content-Type")) == (429, "text/html")
    assert limited.body == page
    assert 3500 < int(limited.header("Retry-After")) <= 3600
    assert sold_out.header("Cache-Control") == limited.header("Cache-Control") == "no-store"
    assert backend.targets == ["/buy/1"]


def test_a_refusal_leaves_an_open_connection_open_and_skips_the_body(lab, backend, start_gateway):
    start_gateway([BUY]).cli("soldout", 2)
    client = Connection.open(lab.client)
    assert client.ask(request("/buy/1")).status == 200
    assert client.ask(request("/buy/2", body=request("/smuggled") * 500)).status == 410
    assert client.ask(request("/buy/3")).status == 200
    assert backend.targets == ["/buy/1", "/buy/3"]


def test_no_byte_reaches_the_backend_until_the_body_is_judged(lab, backend, start_gateway):
    start_gateway([ORDER]).cli("soldout", 42)
    whole = request("/order", JSON, b'{"note": "hurry", "sku": 42}')
    client = Connection.open(lab.client)
    client.send(whole[:-4])
    assert client.is_silent_for(0.2)
    assert client.ask(whole[-4:]).status == 410
    assert backend.visits == []


def test_head_for_a_sold_out_item_gets_no_body(lab, backend, start_gateway):
    start_gateway([BUY]).cli("soldout", 42)
    head = request("/buy/42", method="HEAD")
    at_the_door = Connection.open(lab.client)
    assert at_the_door.ask(head).status == 410
    assert at_the_door.read_to_end() == b""

    kept_alive = Connection.open(lab.client)
    assert [kept_alive.ask(data).status for data in (request(), head, request())] == [200, 410, 200]


@pytest.mark.parametrize("lose_the_refusal", [False, True])
def test_a_client_refused_during_a_64_kb_body_reads_the_refusal(lab, start_gateway,
                                                                lose_the_refusal):
    gateway = start_gateway([BUY])
    gateway.cli("soldout", 42)
    first_fin = "tcp flags & fin == fin numgen inc mod 1000000 == 0"
    with lab.dropping(lab.client, received=first_fin if lose_the_refusal else None):
        client = Connection.open(lab.client)
        assert client.ask(request("/buy/42", body=noise(65_536))).status == 410
        assert client.read_to_end() == b""
    client.close()
    wait_until(lambda: set(lab.client.tcp_states(GATEWAY)) <= {"TIME-WAIT"}, "a clean close")
    assert gateway.verdicts() == {"sold_out": 1}
    assert gateway.stats()["events"]["refusals_repeated"] >= lose_the_refusal


def test_a_client_that_writes_megabytes_before_reading_is_not_left_hanging(lab, start_gateway):
    start_gateway([BUY]).cli("soldout", 42)
    assert fetch(lab.client, "/buy/42", body=bytes(8_000_000)).status == 410
