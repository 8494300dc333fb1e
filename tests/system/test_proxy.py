"""Admitted requests, from curl, ab and wrk to nginx and back."""

import re
import threading
from collections import Counter

from lab.addresses import BACKEND_PORT, CLIENT, GATEWAY, crowd, endpoint
from lab.messages import Connection, fetch, request, response
from lab.process import PATIENCE_S, wait_until
from shop import BUY, URL, ab, curl, noise


def test_a_5_mb_download_arrives_whole(lab, nginx, start_gateway):
    start_gateway()
    (nginx.root / "large").write_bytes(noise(5_000_000))
    curl(lab.client, "--fail", "--output", lab.directory / "copy", f"{URL}/large")
    assert (lab.directory / "copy").read_bytes() == noise(5_000_000)


def test_a_700_kb_upload_arrives_whole_with_a_length_and_in_chunks(lab, nginx, start_gateway):
    start_gateway()
    original = lab.write("original", noise(700_000))
    curl(lab.client, "--fail", "--upload-file", original, f"{URL}/sized")
    curl(lab.client, "--fail", "--upload-file", original, f"{URL}/chunked",
         "--header", "Transfer-Encoding: chunked")
    assert (nginx.root / "sized").read_bytes() == noise(700_000)
    assert (nginx.root / "chunked").read_bytes() == noise(700_000)


def test_bodies_are_streamed_both_ways(lab, backend, start_gateway):
    def echo_in_halves(head, connection):
        connection.send(response(None, headers={"Content-Length": "10"}) + connection.read(5))
        connection.send(connection.read(5))

    backend.on("/echo", echo_in_halves, read_body=False)
    start_gateway()
    client = Connection.open(lab.client)
    client.send(request("/echo", {"Content-Length": "10"}, b"first"))
    assert client.read_head().status == 200
    assert client.read(5) == b"first"
    client.send(b"later")
    assert client.read(5) == b"later"


def test_pipelined_admitted_sold_out_and_admitted_get_200_410_200(lab, nginx, start_gateway):
    start_gateway([BUY]).cli("soldout", 2)
    client = Connection.open(lab.client)
    client.send(request("/buy/1") + request("/buy/2") + request("/buy/3"))
    assert [client.read_response().status for _ in range(3)] == [200, 410, 200]
    wait_until(lambda: [line[3] for line in nginx.access_log()] == ["/buy/1", "/buy/3"],
               "nginx to log the two admitted requests")


def test_servers_take_turns(lab, backend, start_gateway):
    start_gateway(servers=[endpoint(address, BACKEND_PORT) for address in lab.backends])
    for _ in range(12):
        assert fetch(lab.client).status == 200
    served = Counter(visit.server for visit in backend.visits for _ in visit.requests)
    assert served == {address: 4 for address in lab.backends}


def test_many_clients_in_turn_share_one_backend_connection(lab, backend, start_gateway):
    start_gateway(timeouts={"backend_idle": "1min"})
    for number in range(20):
        assert fetch(lab.client, "/", {"Connection": "close"}, source=crowd(number)).status == 200
    assert [len(visit.requests) for visit in backend.visits] == [20]


def test_a_slow_request_does_not_hold_up_another_client(lab, backend, start_gateway):
    released = threading.Event()

    def answer_when_released(head, connection):
        released.wait(PATIENCE_S)
        connection.send(response(b"slow"))

    backend.on("/slow", answer_when_released)
    start_gateway()
    waiting = Connection.open(lab.client)
    waiting.send(request("/slow"))
    wait_until(lambda: backend.requests, "the slow request")
    assert fetch(lab.client).body == b"ok"
    released.set()
    assert waiting.read_response().body == b"slow"


def test_the_backend_is_told_the_client_whatever_the_client_claims(lab, backend, start_gateway):
    start_gateway()
    fetch(lab.client)
    fetch(lab.client, source=crowd(7),
          headers={"X-Forwarded-For": "192.0.2.1", "x-forwarded-proto": "https"})
    assert [(seen.header("X-Forwarded-For"), seen.header("X-Forwarded-Proto"))
            for seen in backend.requests] == [(CLIENT, "http"), (crowd(7), "http")]


def test_ab_is_served_with_and_without_keep_alive(lab, nginx, start_gateway):
    gateway = start_gateway()
    closing = ab(lab.client, "-n", 1000, "-c", 20, f"{URL}/")
    keeping = ab(lab.client, "-n", 1000, "-c", 20, "-k", f"{URL}/")
    for report in closing, keeping:
        assert report["Complete requests"] == 1000
        assert report["Failed requests"] == report["Non-2xx responses"] == 0
    assert keeping["Keep-Alive requests"] == 1000
    assert gateway.verdicts() == {"admitted": 2000}


def test_wrk_sees_no_error_whether_admitted_or_refused(lab, nginx, start_gateway):
    gateway = start_gateway([BUY])
    gateway.cli("soldout", 2)
    reports = {verdict: lab.client.run("wrk", "-t1", "-c32", "-d1s", "--timeout", "30s", url).stdout
               for verdict, url in (("admitted", f"{URL}/buy/1"), ("sold_out", f"{URL}/buy/2"))}
    for verdict, report in reports.items():
        assert "Socket errors" not in report
        answered = int(re.search(r"(\d+) requests in", report)[1])
        assert 0 < answered <= gateway.verdicts()[verdict] <= answered + 32
    assert "Non-2xx" not in reports["admitted"]
    assert set(gateway.verdicts()) == {"admitted", "sold_out"}


def test_no_client_is_left_in_a_closing_state(lab, nginx, start_gateway):
    gateway = start_gateway([BUY], timeouts={"backend_idle": "200ms"})
    gateway.cli("soldout", 2)
    body = lab.write("body", noise(100_000))
    for url in f"{URL}/buy/1", f"{URL}/buy/2":
        ab(lab.client, "-n", 200, "-c", 10, url)
        ab(lab.client, "-n", 200, "-c", 10, "-k", url)
        curl(lab.client, "--output", "/dev/null", "--data-binary", f"@{body}", url)
    Connection.open(lab.client).close()

    for host in lab.client, lab.backend:
        wait_until(lambda: set(host.tcp_states(GATEWAY)) <= {"TIME-WAIT"},
                   f"the {host.name}'s sockets to close")
    wait_until(lambda: not any(gateway.stats()["gauges"].values()), "Rushgate to hold nothing")
