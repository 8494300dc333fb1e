"""/metrics and /healthz, as Prometheus and a load balancer see them."""

import http.client
import re
import signal
import socket
from contextlib import ExitStack, closing

import pytest
from operating import SALE, await_sync, buy, frozen, kill_and_await_successor

from lab.addresses import BACKEND_PORT, BACKENDS, endpoint
from lab.messages import Connection, request, response
from lab.process import run, wait_until

pytestmark = pytest.mark.driver("dpdk")

ADDRESS = ("127.0.0.1", 9470)
CONTROL = {"metrics": endpoint(*ADDRESS)}


def ask(lab, path, method="GET"):
    with lab.gateway.entered(), closing(http.client.HTTPConnection(*ADDRESS, timeout=30)) as server:
        server.request(method, path)
        reply = server.getresponse()
        return reply.status, reply.read().decode()


def scrape(lab):
    """Values by series, without the prefix."""
    status, text = ask(lab, "/metrics")
    assert status == 200
    return {series: float(value) for series, value in re.findall(r"(?m)^rushgate_(.*) (.*)", text)}


def connect(lab):
    connection = lab.gateway.open_socket()
    connection.connect(ADDRESS)
    return connection


def test_metrics_pass_promtool_and_say_what_happened(lab, start_gateway, backend, redis):
    live, dead = (endpoint(BACKENDS[0], port) for port in (BACKEND_PORT, 9))
    gateway = start_gateway(
        [{"name": '秒杀 "a\\n"} 1', "path": "/buy/{item}",
          "limits": [{"per": "item", "rate": "1/h", "burst": 1}]}],
        servers=[live, dead], control=CONTROL, redis={"url": redis.url},
        blacklist={"entries": ["198.19.1.1", "198.19.1.2", "198.19.2.0/24"]},
        dataplane={"tables": {"buckets": 1000}})
    backend.reply("/buy/3", response(b"", status=503))
    gateway.cli("soldout", "2")
    assert [buy(lab, item) for item in "11223"] == [200, 429, 410, 410, 503]

    checked = run("promtool", "check", "metrics", stdin=ask(lab, "/metrics")[1])
    assert checked.stdout + checked.stderr == ""
    route = r'service="shop",route="秒杀 \"a\\n\"} 1"'
    expected = {
        f'requests_total{{{route},verdict="admitted"}}': 2,
        f'requests_total{{{route},verdict="sold_out"}}': 2,
        f'requests_total{{{route},verdict="rate_limited"}}': 1,
        f'dry_run_requests_total{{{route},verdict="rate_limited"}}': 0,
        'requests_total{service="shop",route="unmatched",verdict="admitted"}': 0,
        f'server_requests_total{{pool="shop",server="{live}"}}': 2,
        f'server_error_replies_total{{pool="shop",server="{live}"}}': 1,
        f'server_failures_total{{pool="shop",server="{dead}"}}': 1,
        f'backend_latency_seconds_bucket{{pool="shop",server="{live}",le="10"}}': 2,
        f'backend_latency_seconds_count{{pool="shop",server="{live}"}}': 2,
        'table_used{table="blacklist_addresses"}': 2,
        'table_used{table="blacklist_cidrs"}': 1,
        'table_used{table="sold_out_items"}': 1,
        'table_used{table="buckets"}': 2,
        'table_capacity{table="buckets"}': 1000,
        'drops_total{reason="port_missed"}': 0,
        "door_refusals_total": 3,
        "serving": 1,
        "state_saved": 1,
    }
    metrics = scrape(lab)
    assert {series: metrics.get(series) for series in expected} == expected
    assert metrics['lcore_busy_seconds_total{lcore="0"}'] > 0

    stats = gateway.stats()
    assert stats["pools"]["shop"]["servers"][live]["latency"]["sum_ns"] / 1e9 == pytest.approx(
        metrics[f'backend_latency_seconds_sum{{pool="shop",server="{live}"}}'])
    assert stats["lcores"][0]["frames"] > 0
    assert re.search(rf"(?m)^ +1 +1 +0 +0 +- +- +shop/{dead}$", gateway.cli("stats").stdout)

    await_sync(gateway)
    assert scrape(lab)["redis_in_sync"] == 1
    redis.stop()
    wait_until(lambda: scrape(lab)["redis_state_age_seconds"] > 1, "the state to age")
    assert (scrape(lab)["redis_in_sync"], ask(lab, "/healthz")) == (0, (200, "ok\n"))
    kill_and_await_successor(gateway, "controlplane")
    assert ask(lab, "/healthz") == (200, "ok\n")


def test_health_follows_the_dataplane_and_no_client_harms_another(lab, start_gateway):
    gateway = start_gateway(**SALE, control=CONTROL)
    assert [ask(lab, "/healthz?x", method)[0] for method in ("HEAD", "OPTIONS")] == [200, 200]
    assert ask(lab, "/")[0] == 404
    for nonsense in b"\xff\r\n\r\n", b"GET /" + b"a" * 9000:
        with connect(lab) as garbled:
            garbled.sendall(nonsense)
            assert garbled.recv(100).startswith(b"HTTP/1.1 4")

    with ExitStack() as held:
        idle = [held.enter_context(connect(lab)) for _ in range(129) if ask(lab, "/healthz")]
        idle[0].setblocking(False)
        assert idle[0].recv(1) == b""

    with frozen(gateway.status()["dataplane"]["pid"]):
        with connect(lab) as impatient:
            impatient.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            ask(lab, "/healthz")
            impatient.sendall(b"more")
            impatient.shutdown(socket.SHUT_RDWR)
        assert scrape(lab).keys() == {"serving", "state_saved", "left",
                                      'build_info{version="%s"}'
                                      % gateway.cli("--version").stdout.split()[1]}
        assert scrape(lab)["serving"] == 0
        assert ask(lab, "/healthz") == (503, "the dataplane does not answer\n")
    wait_until(lambda: ask(lab, "/healthz")[0] == 200, "health to return")


def test_health_fails_at_sigterm_while_a_request_still_finishes(lab, start_gateway, backend):
    gateway = start_gateway(control=CONTROL, timeouts={"stop": "30s"})
    backend.on("/slow", lambda *_: None)
    with Connection.open(lab.client) as buyer:
        buyer.send(request("/slow"))
        wait_until(lambda: backend.requests, "the request")
        gateway.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not lab.gateway.is_listening(ADDRESS[1]), "/healthz to be refused")
        backend.visits[0].connection.send(response())
        assert buyer.read_response().status == 200
    gateway.may_crash = True
    assert gateway.process.wait() == 0


def test_a_state_that_cannot_be_saved_shows(lab, start_gateway):
    gateway = start_gateway(control=CONTROL | {"user": "nobody"})
    (lab.directory / "state").chmod(0o500)
    gateway.cli("soldout", "1")
    wait_until(lambda: scrape(lab)["state_saved"] == 0, "the metric to fall")
    (lab.directory / "state").chmod(0o700)
    wait_until(lambda: scrape(lab)["state_saved"] == 1, "the metric to rise")


def test_a_taken_port_is_named(lab, refusal):
    lab.gateway.listen(*ADDRESS)
    assert "127.0.0.1:9470: Address already in use; set control.metrics" in refusal(control=CONTROL)
