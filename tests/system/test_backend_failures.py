"""Backends that are down, slow, rude or wrong."""

import threading

import pytest

from lab.addresses import BACKEND_PORT, GATEWAY, endpoint
from lab.backend import Backend
from lab.messages import Connection, chunked, fetch, request, response
from lab.process import PATIENCE_S, wait_until
from shop import BUY, allowance, noise

KEEP_POOLED = {"backend_idle": "1min"}
NOBODY = "198.18.0.77"


def hang_up(seen, connection):
    connection.close()


def test_a_closed_port_is_502_until_the_server_starts(lab, start_gateway):
    gateway = start_gateway()
    client = Connection.open(lab.client)
    reply = client.ask(request())
    assert (reply.status, reply.body) == (502, b'{"error":"backend_failed"}')
    assert gateway.stats()["events"]["backend_failures"] == 1
    Backend(lab)
    assert fetch(lab.client).status == 200


def test_a_silent_backend_is_504_and_its_late_reply_reaches_nobody(lab, backend, start_gateway):
    backend.on("/stall", lambda seen, connection: None)
    gateway = start_gateway(timeouts={"backend": "500ms"})
    reply = fetch(lab.client, "/stall")
    assert (reply.status, reply.body) == (504, b'{"error":"backend_timeout"}')
    wait_until(lambda: not backend.visits[0].is_open, "the silent connection to be closed")
    assert backend.targets == ["/stall"]
    assert gateway.stats()["events"]["backend_timeouts"] == 1


@pytest.mark.parametrize("death", ["closed port", "no host", "unplugged"])
def test_a_dead_server_is_skipped_even_for_a_post(lab, start_gateway, death):
    dead, alive = NOBODY if death == "no host" else lab.backends[0], lab.backends[1]
    backend = Backend(lab, [alive])
    start_gateway(servers=[endpoint(dead, BACKEND_PORT), endpoint(alive, BACKEND_PORT)],
                  timeouts={"connect": "500ms"})
    with lab.dropping(lab.backend, received=f"ip daddr {dead}" if death == "unplugged" else None):
        for number in range(4):
            assert fetch(lab.client, body=b"order %d" % number).status == 200
    assert [seen.body for seen in backend.requests] == [b"order %d" % n for n in range(4)]


def test_a_pool_that_nobody_answers_for_fails_within_its_timeout(lab, start_gateway):
    start_gateway(servers=[endpoint(NOBODY, BACKEND_PORT)], timeouts={"connect": "300ms"})
    assert fetch(lab.client).status in (502, 504)


@pytest.mark.parametrize("ending", [Connection.close, Connection.reset])
def test_a_pooled_connection_closed_while_idle_is_dropped(lab, backend, start_gateway, ending):
    def answer_and_leave(seen, connection):
        connection.send(response())
        connection.is_silent_for(0.1)
        ending(connection)

    backend.on("/once", answer_and_leave)
    gateway = start_gateway(timeouts=KEEP_POOLED)
    assert fetch(lab.client, "/once").status == 200
    wait_until(lambda: gateway.stats()["gauges"]["backend_connections"] == 0, "the pool to empty")
    assert fetch(lab.client, body=b"order").status == 200
    assert gateway.stats()["events"]["backend_retries"] == 0


def test_a_get_that_meets_a_closing_connection_is_retried_for_free(lab, backend, start_gateway):
    def hang_up_on_the_first_connection(seen, connection):
        if connection is backend.visits[0].connection:
            connection.close()
        else:
            connection.send(response())

    backend.on("/page", hang_up_on_the_first_connection)
    start_gateway(service={"limits": [allowance("ip", 3)]}, timeouts=KEEP_POOLED)
    assert [fetch(lab.client, target).status for target in ("/", "/page", "/", "/")] == [
        200, 200, 200, 429]
    assert backend.targets == ["/", "/page", "/page", "/"]


def test_a_get_is_retried_only_once(lab, backend, start_gateway):
    backend.on("/poison", hang_up)
    start_gateway(timeouts=KEEP_POOLED)
    fetch(lab.client)
    assert fetch(lab.client, "/poison").status == 502
    assert backend.targets == ["/", "/poison", "/poison"]


def test_a_post_that_the_backend_read_is_502_and_never_sent_again(lab, backend, start_gateway):
    backend.on("/order", hang_up)
    start_gateway(timeouts=KEEP_POOLED)
    for body in b"one unit", b"":
        fetch(lab.client)
        assert fetch(lab.client, "/order", body=body).status == 502
    assert backend.targets == ["/", "/order"] * 2


def test_a_reply_that_cannot_be_framed_is_502(lab, backend, start_gateway):
    start_gateway()
    for data in [b"220 mail.example ready\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Le",
                 response(headers=[("Content-Length", "2"), ("Content-Length", "3")]),
                 response(headers={"Content-Length": "-2"}),
                 response(headers={"X-Huge": "h" * 100_000})]:
        backend.reply("/", data, close=True)
        assert fetch(lab.client).status == 502, data[:80]


def test_a_reply_cut_short_never_looks_whole(lab, backend, start_gateway):
    start_gateway()
    for data in [response(noise(50_000))[:-1],
                 response(chunked(noise(50_000))[:-5], headers={"Transfer-Encoding": "chunked"})]:
        backend.reply("/", data, close=True)
        with pytest.raises((EOFError, ConnectionResetError)):
            fetch(lab.client)


def test_bytes_after_a_reply_never_reach_the_next_client(lab, backend, start_gateway):
    backend.reply("/chatty", response(b"yours") + response(b"stray"))
    start_gateway(timeouts=KEEP_POOLED)
    assert fetch(lab.client, "/chatty").body == b"yours"
    assert fetch(lab.client).body == b"ok"


def test_an_early_reply_reaches_a_client_that_is_still_uploading(lab, backend, start_gateway):
    def refuse_unread(seen, connection):
        connection.send(response(b"too large", 413))
        connection.read_to_end()

    backend.on("/upload", refuse_unread, read_body=False)
    start_gateway(timeouts=KEEP_POOLED)
    client = Connection.open(lab.client)
    reply = client.ask(request("/upload", {"Content-Length": "1000000"}, bytes(20_000)))
    assert (reply.status, reply.body) == (413, b"too large")
    assert fetch(lab.client).body == b"ok"


def test_a_client_that_leaves_mid_download_frees_its_backend(lab, backend, start_gateway):
    backend.reply("/large", response(bytes(30_000_000)))
    gateway = start_gateway(timeouts=KEEP_POOLED)
    client = Connection.open(lab.client)
    client.send(request("/large"))
    client.read(100_000)
    client.reset()
    wait_until(lambda: not any(gateway.stats()["gauges"].values()), "Rushgate to hold nothing")
    wait_until(lambda: "ESTAB" not in lab.backend.tcp_states(GATEWAY), "the backend to be told")
    assert fetch(lab.client).body == b"ok"


def test_a_refusal_survives_the_reset_of_a_backend_that_left_the_body_unread(lab, backend,
                                                                             start_gateway):
    def refuse_and_reset(seen, connection):
        connection.send(response(b"too large", 413))
        connection.reset()

    backend.on("/upload", refuse_and_reset, read_body=False)
    start_gateway()
    for _ in range(10):
        assert fetch(lab.client, "/upload", body=bytes(2_000_000)).status == 413


def test_with_every_backend_connection_busy_a_request_is_503_and_spends_nothing(lab, backend,
                                                                                start_gateway):
    backend.on("/stall", lambda seen, connection: None)
    start_gateway([BUY | {"limits": [allowance("item", 1)]}],
                  dataplane={"tables": {"backend_connections": 2}}).cli("soldout", 42)
    waiting = [Connection.open(lab.client) for _ in range(2)]
    for client in waiting:
        client.send(request("/stall"))
    wait_until(lambda: len(backend.requests) == 2, "both connections to be busy")

    reply = fetch(lab.client, "/buy/1")
    assert (reply.status, reply.body) == (503, b'{"error":"overloaded"}')
    assert fetch(lab.client, "/buy/42").status == 410
    for visit in backend.visits:
        visit.connection.send(response())
    assert [client.read_response().status for client in waiting] == [200, 200]
    assert [fetch(lab.client, "/buy/1").status for _ in range(2)] == [200, 429]


def test_a_backend_that_stalls_mid_reply_or_mid_upload_times_out(lab, backend, start_gateway):
    released = threading.Event()
    backend.reply("/half", response(noise(50_000))[:-1])
    backend.on("/deaf", lambda seen, connection: released.wait(PATIENCE_S), read_body=False)
    start_gateway(timeouts={"backend": "500ms"})
    with pytest.raises((EOFError, ConnectionResetError)):
        fetch(lab.client, "/half")
    assert fetch(lab.client, "/deaf", body=bytes(20_000_000)).status == 504
    released.set()
