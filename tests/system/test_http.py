"""Messages and their framing, per RFC 9112."""

from socket import MSG_MORE

import pytest

from lab.addresses import GATEWAY
from lab.messages import Connection, chunked, fetch, request, response
from lab.process import wait_until
from shop import BUY, noise

CHUNKED = {"Transfer-Encoding": "chunked"}


def test_chunks_and_trailers_pass_both_ways(lab, backend, start_gateway):
    parts = [b"a", noise(70_000), b"0\r\n\r\n"]
    backend.reply("/", response(chunked(*parts, trailers=b"X-Sum: down\r\n"), headers=CHUNKED))
    start_gateway()
    client = Connection.open(lab.client)
    for _ in range(2):
        reply = client.ask(request("/", CHUNKED, chunked(*parts, trailers=b"X-Sum: up\r\n")))
        assert (reply.body, reply.trailers) == (b"".join(parts), [("X-Sum", "down")])
        seen = backend.requests[-1]
        assert (seen.body, seen.trailers) == (b"".join(parts), [("X-Sum", "up")])


def test_chunk_extensions_go_and_trailers_cannot_forge_fields(lab, backend, start_gateway):
    start_gateway()
    body = (b'00A;note="a;b"\r\n0123456789\r\n0;last\r\n'
            b"X-Forwarded-For: 192.0.2.1\r\nHost: other\r\nX-Sum: 1\r\n\r\n")
    assert fetch(lab.client, "/", CHUNKED, body).status == 200
    seen, = backend.requests
    assert (seen.body, seen.trailers) == (b"0123456789", [("X-Sum", "1")])


def test_a_long_pipeline_is_answered_in_order(lab, backend, start_gateway):
    backend.on("/echo", lambda seen, connection: connection.send(response(seen.body)))
    start_gateway([BUY]).cli("soldout", 42)
    client = Connection.open(lab.client)
    client.send(b"".join(request("/echo", body=b"%d" % number) + request("/buy/42") +
                         request("/echo", CHUNKED, chunked(b"c", b"%d" % number))
                         for number in range(100)))
    for number in range(100):
        assert client.read_response().body == b"%d" % number
        assert client.read_response().status == 410
        assert client.read_response().body == b"c%d" % number


def test_fin_with_or_right_after_the_request_still_gets_the_whole_reply(lab, backend,
                                                                        start_gateway):
    backend.reply("/large", response(noise(300_000)))
    start_gateway([BUY]).cli("soldout", 42)
    for corked in False, True:
        for target, ending in ("/large", noise(300_000)), ("/buy/42", b'{"error":"sold_out"}'):
            client = Connection.open(lab.client)
            client.socket.send(request(target), MSG_MORE if corked else 0)
            client.finish()
            assert client.read_response().body == ending
            assert client.read_to_end() == b""


def test_interim_replies_reach_only_clients_that_know_them(lab, backend, start_gateway):
    backend.reply("/", response(None, 103, {"Link": "</a.css>"}) + response(None, 102) + response())
    start_gateway()
    client = Connection.open(lab.client)
    client.send(request())
    assert client.read_response().header("Link") == "</a.css>"
    assert [client.read_response().status for _ in range(2)] == [102, 200]

    client.send(request(version="1.0"))
    assert client.read_response().status == 200


def test_head_204_and_304_have_no_body_whatever_length_they_state(lab, backend, start_gateway):
    for status in 200, 204, 304:
        backend.reply(f"/{status}", response(None, status, {"Content-Length": "1234"}))
    backend.reply("/chunked", response(None, headers=CHUNKED))
    start_gateway(timeouts={"backend_idle": "1min"})
    client = Connection.open(lab.client)
    assert client.ask(request("/200", method="HEAD")).header("Content-Length") == "1234"
    assert client.ask(request("/chunked", method="HEAD")).status == 200
    assert client.ask(request("/204")).status == 204
    assert client.ask(request("/304")).status == 304
    assert client.ask(request()).body == b"ok"
    assert len(backend.visits) == 1


def test_a_reply_that_ends_by_closing_leaves_the_client_connected(lab, backend, start_gateway):
    backend.reply("/old", b"HTTP/1.0 200 OK\r\n\r\n" + noise(50_000), close=True)
    start_gateway()
    client = Connection.open(lab.client)
    assert client.ask(request("/old")).body == noise(50_000)
    assert client.ask(request()).body == b"ok"


def test_http_1_0_clients_get_framing_they_understand(lab, backend, start_gateway):
    backend.reply("/chunked", response(chunked(b"in ", b"parts"), headers=CHUNKED))
    start_gateway([BUY]).cli("soldout", 42)
    plain = Connection.open(lab.client)
    assert plain.ask(b"GET / HTTP/1.0\r\n\r\n").body == b"ok"
    assert plain.read_to_end() == b""
    assert backend.requests[0].header("Host").startswith(GATEWAY)

    kept = Connection.open(lab.client)
    for target in "/", "/buy/42":
        reply = kept.ask(request(target, {"Connection": "Keep-Alive"}, version="1.0"))
        assert reply.header("Connection").lower() == "keep-alive"
    reply = kept.ask(request("/chunked", {"Connection": "Keep-Alive"}, version="1.0"))
    assert (reply.body, reply.header("Transfer-Encoding")) == (b"in parts", None)


def test_nothing_is_served_after_connection_close(lab, backend, start_gateway):
    start_gateway()
    client = Connection.open(lab.client)
    reply = client.ask(request("/last", {"Connection": "close"}) + request("/beyond"))
    assert reply.header("Connection") == "close"
    assert client.read_to_end() == b""
    assert backend.targets == ["/last"]


def test_the_backend_sees_the_host_that_an_absolute_target_names(lab, backend, start_gateway):
    start_gateway()
    assert fetch(lab.client, "http://named.example/a?b", {"Host": "other.example"}).status == 200
    assert fetch(lab.client, "*", method="OPTIONS").status == 200
    assert backend.requests[0].header("Host") == "named.example"
    assert backend.targets[0] in ("/a?b", "http://named.example/a?b")
    assert backend.targets[1] == "*"


def test_hop_by_hop_headers_stop_here_and_the_rest_pass_untouched(lab, backend, start_gateway):
    hop = [("Connection", "keep-alive, X-Private"), ("X-Private", "1"), ("Keep-Alive", "timeout=5"),
           ("Proxy-Connection", "keep-alive"), ("Upgrade", "h2c")]
    rest = [("x-MiXed", "a  b"), ("Accept", "one"), ("Accept", "two"), ("X-Empty", "")]
    backend.reply("/", response(headers=hop + rest))
    start_gateway()
    reply = fetch(lab.client, headers=hop + rest)
    for message in backend.requests[0], reply:
        assert [field for field in message.fields if field in hop + rest] == rest


def test_connection_cannot_strip_what_frames_a_request(lab, backend, start_gateway):
    start_gateway()
    inner = request("/smuggled")
    reply = fetch(lab.client, "/", {"Connection": "Content-Length, Host, X-Forwarded-For"}, inner)
    assert [(seen.body, seen.header("Host"), bool(seen.header("X-Forwarded-For")))
            for seen in backend.requests] == (
        [] if reply.status == 400 else [(inner, "shop.example", True)])


def test_10_kb_of_set_cookie_lines_are_kept_apart(lab, backend, start_gateway):
    cookies = [f"c{n}={'v' * 1000}; Expires=Fri, 01 Jan 2027 00:00:00 GMT" for n in range(10)]
    backend.reply("/", response(headers=[("Set-Cookie", cookie) for cookie in cookies]))
    start_gateway()
    assert fetch(lab.client).values("Set-Cookie") == cookies


AMBIGUOUS_HEADS = [
    b"POST / HTTP/1.1\r\nHost: a\r\n" + lines + b"\r\n\r\n" for lines in [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 5",
        b"Content-Length: 5\r\nContent-Length: 6", b"Content-Length: 5, 6", b"Content-Length: +5",
        b"Content-Length: -1", b"Content-Length: 0x5", b"Content-Length:",
        b"Content-Length: 18446744073709551621", b"Content-Length : 5",
        b"Transfer-Encoding: chunked, identity", b"Transfer-Encoding: xchunked",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding:\r\n chunked", b"Transfer-Encoding: \x0bchunked",
        b"X: a\rContent-Length: 5", b"X: a\nContent-Length: 5", b"X: a\0b", b"Host: b", b": a"]
] + [b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", b"GET / HTTP/1.1\r\n\r\n",
     b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n", b"GET / HTTP/1.1\r\n Host: a\r\n\r\n",
     b"PRI * HTTP/2.0\r\n\r\n", b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n"]


@pytest.mark.parametrize("first_on_its_connection", [True, False])
def test_ambiguous_framing_is_400_and_never_forwarded(lab, backend, start_gateway,
                                                      first_on_its_connection):
    gateway = start_gateway()
    for head in AMBIGUOUS_HEADS:
        client = Connection.open(lab.client)
        if not first_on_its_connection:
            client.ask(request("/honest"))
        assert client.ask(head + b"0\r\n\r\n" + request("/smuggled")).status == 400, head
        assert client.read_to_end() == b"", head
    assert set(backend.targets) <= {"/honest"}
    assert gateway.verdicts()["invalid"] == len(AMBIGUOUS_HEADS)


def test_a_broken_chunk_never_completes_a_request(lab, backend, start_gateway):
    completed = []
    backend.on("/", lambda seen, connection: completed.append(seen))
    start_gateway()
    for body in [b"zz\r\n", b"-1\r\n", b"0x1\r\na\r\n", b"1\r\nabc\r\n", b"1\na\n",
                 b"1;x\ny\r\na\r\n", b"10000000000000001\r\na\r\n"]:
        client = Connection.open(lab.client)
        reply = client.ask(request("/", CHUNKED, body + b"0\r\n\r\n") + request("/smuggled"))
        assert reply.status == 400, body
        assert client.read_to_end() == b""
    wait_until(lambda: not any(visit.is_open for visit in backend.visits), "the backend's close")
    assert completed == [] and "/smuggled" not in backend.targets
