"""The Linux kernel as client and as backend, over a link that loses segments on both legs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.addresses import GATEWAY, GATEWAY6, crowd, crowd6
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until
from shop import BUY, noise

# Only a fault should end a wait, not a run of bad luck.
PATIENT = {"connect": "1min", "request": "1min", "send": "1min", "backend": "1min"}


def retry_every_second(host):
    """Doubling from 3 s, a kernel would sometimes outwait the test. Old ones lack the setting."""
    host.run("sysctl", "--ignore", "net.ipv4.tcp_rto_max_ms=1000")


def visit(lab, number, target, body=None):
    """Clients alternate between the families, and every third asks the gateway to close first."""
    source, address = (crowd6(number), GATEWAY6) if number % 2 else (crowd(number), GATEWAY)
    headers = {} if number % 3 else {"Connection": "close"}
    return fetch(lab.client, target, headers, body, source=source, address=address)


def await_clean_close(lab, gateway):
    for address in GATEWAY, GATEWAY6:
        wait_until(lambda: set(lab.client.tcp_states(address)) <= {"TIME-WAIT"},
                   "the clients' sockets to close")
    wait_until(lambda: not gateway.stats()["gauges"]["connections"], "Rushgate to let them go")


@pytest.mark.parametrize("percent, sack", [(0, True), (1, True), (3, True), (10, True), (3, False)])
def test_a_sale_is_whole_and_exact_under_loss(lab, backend, start_gateway, long_run, percent, sack):
    buyers, transfers, length = (400, 12, 1_000_000) if long_run else (16, 2, 100_000)
    file = noise(length * (1 if percent > 1 else 5))
    backend.reply("/download", response(file))
    gateway = start_gateway([BUY], timeouts=PATIENT)
    gateway.cli("soldout", "gone")
    for host in lab.client, lab.backend:
        retry_every_second(host)
        host.sysctl("net.ipv4.tcp_sack", int(sack))

    with lab.losing(lab.gateway, percent), ThreadPoolExecutor(64) as threads:
        def visits(count, target, body=None):
            return threads.map(lambda n: visit(lab, n, f"{target}?n={n}", body), range(count))

        downloads, uploads = visits(transfers, "/download"), visits(transfers, "/upload", file)
        orders = visits(buyers, "/buy/1", b"one")
        refusals = visits(buyers, "/buy/gone")
        refused_bodies = visits(buyers // 4, "/buy/gone", noise(20_000))
        assert all(reply.body == file for reply in downloads)
        assert {reply.status for reply in [*uploads, *orders]} == {200}
        assert {reply.body for reply in [*refusals, *refused_bodies]} == {b'{"error":"sold_out"}'}
        await_clean_close(lab, gateway)

    expected = [f"{target}?n={n}" for target, count in
                (("/download", transfers), ("/upload", transfers), ("/buy/1", buyers))
                for n in range(count)]
    assert sorted(backend.targets) == sorted(expected)
    assert all(seen.body == file for seen in backend.requests if "upload" in seen.target)
    assert gateway.verdicts() == {"admitted": len(expected), "sold_out": buyers + buyers // 4}
    assert gateway.stats()["events"]["retransmissions"] > 0 or percent == 0


def test_a_request_whose_second_segment_arrives_first_is_served_once(lab, backend, start_gateway):
    gateway = start_gateway([BUY])
    order = request("/buy/1", body=noise(2000))
    cuts = 1, 3, 1460
    with lab.dropping(lab.client, sent="tcp flags & syn == 0"):
        clients = [Connection.open(lab.client) for _ in cuts]
        for client, cut in zip(clients, cuts):
            client.send(order[:cut])
    for client, cut in zip(clients, cuts):
        client.send(order[cut:])
    assert [client.read_response().status for client in clients] == [200] * 3
    assert [seen.body for seen in backend.requests] == [noise(2000)] * 3
    assert gateway.verdicts() == {"admitted": 3}
