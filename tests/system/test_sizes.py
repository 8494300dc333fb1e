"""The stated limits on sizes and time: served up to them, and refused in clear words beyond."""

import pytest

from lab.addresses import GATEWAY
from lab.messages import Connection, chunked, fetch, request
from lab.process import wait_until
from shop import JSON, ORDER, request_of_size


def order_of_size(length):
    return b'{"sku": 1}'.rjust(length)


def order_of_depth(depth):
    return b'{"sku": 1, "note": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize("limit, sizes", [(32_768, None), (1024, {"head_bytes": 1024})])
def test_a_head_one_byte_over_the_limit_gets_a_readable_431(lab, backend, start_gateway, limit,
                                                            sizes):
    start_gateway(sizes=sizes)
    assert Connection.open(lab.client).ask(request_of_size(limit)).status == 200
    for length in limit + 1, 1_000_000:
        client = Connection.open(lab.client)
        reply = client.ask(request_of_size(length))
        assert (reply.status, reply.body) == (431, b'{"error":"invalid"}')
        assert client.read_to_end() == b""
    assert len(backend.requests) == 1


def test_an_endless_head_is_refused_without_waiting_for_its_end(lab, start_gateway):
    start_gateway(timeouts={"request": "1h"})
    assert Connection.open(lab.client).ask(b"GET /" + b"a" * 40_000).status == 414
    assert Connection.open(lab.client).ask(request_of_size(40_000)[:-4]).status == 431


def test_an_inspected_body_may_have_64_kb_and_another_any_size(lab, backend, start_gateway):
    start_gateway([ORDER])
    in_chunks = JSON | {"Transfer-Encoding": "chunked"}
    for length, status in (65_536, 200), (65_537, 413):
        body = order_of_size(length)
        assert fetch(lab.client, "/order", JSON, body).status == status
        assert fetch(lab.client, "/order", in_chunks, chunked(body[:9], body[9:])).status == status
    assert fetch(lab.client, "/other", JSON, order_of_size(200_000)).status == 200
    assert [seen.body for seen in backend.requests] == [
        order_of_size(length) for length in (65_536, 65_536, 200_000)]


def test_a_body_declared_too_large_is_refused_before_it_is_sent(lab, start_gateway):
    start_gateway([ORDER], timeouts={"request": "1h"})
    assert fetch(lab.client, "/order", JSON | {"Content-Length": "9000000000"}, b"").status == 413


def test_json_may_nest_32_deep(lab, backend, start_gateway):
    start_gateway([ORDER])
    assert [fetch(lab.client, "/order", JSON, order_of_depth(depth)).status
            for depth in (32, 33, 30_000)] == [200, 400, 400]


def test_a_request_sent_a_byte_at_a_time_is_served(lab, backend, start_gateway):
    start_gateway([ORDER], timeouts={"request": "1h"})
    client = Connection.open(lab.client)
    for byte in request("/order", JSON | {"X-Padding": "p" * 8000}, order_of_size(8000)):
        client.send(bytes([byte]))
    assert client.read_response().status == 200
    assert backend.requests[0].body == order_of_size(8000)


def test_clients_that_stall_or_sit_idle_are_let_go(lab, backend, start_gateway):
    gateway = start_gateway([ORDER], timeouts={"request": "500ms", "idle": "500ms"})
    for data in request()[:-2], request("/order", JSON, order_of_size(100))[:-1], request("/idle"):
        Connection.open(lab.client).send(data)
    wait_until(lambda: "ESTAB" not in lab.client.tcp_states(GATEWAY), "all three to be closed")
    assert backend.targets == ["/idle"]
    assert gateway.stats()["events"]["client_timeouts"] >= 2


def test_a_target_may_have_8192_bytes_and_a_head_128_fields(lab, backend, start_gateway):
    start_gateway()
    assert [fetch(lab.client, "/".ljust(length, "a")).status for length in (8192, 8193)] == [
        200, 414]
    assert [fetch(lab.client, "/", [("X-Note", "a")] * (fields - 1)).status
            for fields in (128, 129)] == [200, 431]
