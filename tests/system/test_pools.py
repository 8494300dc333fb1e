"""Keeping backends alive, with real processes. tests/unit/pool and engine have the fine points."""

import os
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from operating import kill_and_await_successor
from shop import BUY, allowance
from test_metrics import CONTROL, scrape
from test_reload import save

from lab.addresses import BACKEND_PORT, BACKENDS, crowd, endpoint
from lab.backend import answer_ok
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until

pytestmark = pytest.mark.driver("dpdk")

A, B, C = (endpoint(address, BACKEND_PORT) for address in BACKENDS)
TWO_LCORES = {"lcores": [min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))]}


def pool(*servers, name="shop", **keys):
    return {"name": name, "servers": list(servers), **keys}


def server_of(connection):
    return endpoint(*connection.socket.getsockname()[:2])


def name_servers(backend, *paths, failing=()):
    """Each reply's body is its server. Those in `failing`, which may change, answer 503."""
    def script(_, connection):
        server = server_of(connection)
        connection.send(response(server.encode(), status=503 if server in failing else 200))
    for path in paths:
        backend.on(path, script)


def served_by(lab, target="/", **options):
    return fetch(lab.client, target, **options).body.decode()


def spread(lab, count):
    return Counter(served_by(lab) for _ in range(count))


def hold(backend, path="/hold"):
    """Its requests are answered once the event is set."""
    released = threading.Event()
    backend.on(path, lambda *exchange: released.wait(30) and answer_ok(*exchange))
    return released


def send(stack, lab, target):
    connection = stack.enter_context(Connection.open(lab.client))
    connection.send(request(target))
    return connection


def shop_pool(gateway):
    return gateway.status()["pools"]["shop"]


def await_state(gateway, server, state):
    wait_until(lambda: shop_pool(gateway)["servers"][server]["state"] == state, state)


def test_weights_and_least_requests(lab, backend, start_gateway):
    name_servers(backend, "/")
    gateway = start_gateway(pools=[pool({"address": A, "weight": 3}, B)])
    assert spread(lab, 12) == {A: 9, B: 3}

    save(gateway, pools=[pool(A, B, balance="least_requests")])
    gateway.cli("reload")
    released = hold(backend)
    with ExitStack() as stack:
        send(stack, lab, "/hold")
        wait_until(lambda: "/hold" in backend.targets, "the held request")
        [idle] = [server for server, counts in gateway.stats()["pools"]["shop"]["servers"].items()
                  if counts["in_flight"] == 0]
        assert spread(lab, 6) == {idle: 6}
        released.set()


def test_hashed_keys_stay_put_but_for_those_of_a_lost_server(lab, backend, start_gateway):
    keys = range(24)
    name_servers(backend, "/hash_ip", "/hash_user", "/hash_item")
    methods = ["hash_ip", "hash_user", "hash_item"]
    gateway = start_gateway(
        [{"path": f"/{method}", "item": "query:sku", "pool": method} for method in methods],
        service={"user": "query:uid"}, dataplane=TWO_LCORES,
        pools=[pool(A), *(pool(A, B, C, name=method, balance=method) for method in methods)])

    def placement(other):
        """`other` is for what the method must not go by."""
        def ask(method, ip=other, user=other, item=other):
            return served_by(lab, f"/{method}?uid={user}&sku={item}", source=crowd(ip))
        return [[ask("hash_ip", ip=key) for key in keys],
                [ask("hash_user", user=key) for key in keys],
                [ask("hash_item", item=key) for key in keys]]

    before = placement(1)
    assert all(set(servers) == {A, B, C} for servers in before)
    kill_and_await_successor(gateway, "dataplane")
    assert placement(2) == before
    gateway.cli("drain", B)
    for was, now in zip(sum(before, []), sum(placement(3), [])):
        assert now != B and was in (B, now)


def test_drain_lets_requests_finish_and_outlasts_every_restart(lab, backend, start_gateway):
    name_servers(backend, "/")
    gateway = start_gateway(servers=[A, B])
    released = hold(backend)
    with ExitStack() as stack:
        held = send(stack, lab, "/hold")
        wait_until(lambda: backend.requests, "the held request")
        assert backend.visits[0].server == BACKENDS[0]
        gateway.cli("drain", A)
        assert spread(lab, 4) == {B: 4}
        released.set()
        assert held.read_response().status == 200
    assert f"{A} drained" in gateway.cli("status").stdout

    save(gateway, servers=[B, A])
    gateway.cli("reload")
    for part in "controlplane", "dataplane":
        kill_and_await_successor(gateway, part)
        assert spread(lab, 4) == {B: 4}
    gateway.stop()
    gateway.start()
    assert spread(lab, 4) == {B: 4}

    assert "no server that is up" in gateway.cli("drain", BACKENDS[1]).stdout
    assert fetch(lab.client).status == 503
    gateway.cli("undrain", B)
    for servers in [B], [A, B]:  # a server that leaves the configuration leaves its order behind
        save(gateway, servers=servers)
        gateway.cli("reload")
    assert spread(lab, 4) == {A: 2, B: 2}


@pytest.mark.driver("dpdk", "xdp")
def test_health_checks_take_a_server_out_and_bring_it_back(lab, backend, start_gateway):
    failing, closed = {A}, endpoint(BACKENDS[0], 9)
    name_servers(backend, "/up", failing=failing)
    name_servers(backend, "/")
    health = {"path": "/up", "host": "shop.example", "interval": "50ms", "timeout": "10s"}
    gateway = start_gateway(pools=[pool(A, B, closed, health=health)], control=CONTROL)
    await_state(gateway, A, "unhealthy")
    await_state(gateway, closed, "unhealthy")
    assert backend.requests[0].header("Host") == "shop.example"
    assert spread(lab, 4) == {B: 4}
    assert scrape(lab)[f'server_state{{pool="shop",server="{A}",state="unhealthy"}}'] == 1
    wait_until(lambda: f"{A} of pool shop is now unhealthy" in gateway.log, "a line in the log")

    failing.clear()
    await_state(gateway, A, "up")
    assert spread(lab, 4) == {A: 2, B: 2}
    assert gateway.verdicts() == {"admitted": 8}


def test_the_default_breaker_opens_after_20_and_tries_one_after_5_s(lab, backend, start_gateway):
    failing = {A}
    name_servers(backend, "/", failing=failing)
    gateway = start_gateway(servers=[A, B], dataplane=TWO_LCORES)
    failures = 0
    while failures < 20:
        last_sent = time.monotonic()
        failures += served_by(lab, body=b"order") == A
    assert shop_pool(gateway)["servers"][A]["state"] == "breaker_open"

    failing.clear()
    wait_until(lambda: served_by(lab) == A, "the trial")
    assert time.monotonic() - last_sent >= 5
    assert shop_pool(gateway)["servers"][A]["state"] == "up"
    assert len(backend.requests) == gateway.verdicts()["admitted"]


@pytest.mark.driver("dpdk", "xdp")
def test_a_full_pool_queues_a_few_and_refuses_the_rest_for_nothing(lab, backend, start_gateway):
    gateway = start_gateway([{"path": "/once", "limits": [allowance("route", 1)]}],
                            pools=[pool(A, max_in_flight=3, queue=5, queue_timeout="1min")],
                            dataplane=TWO_LCORES)
    released = hold(backend)
    with ExitStack() as stack:
        clients = [send(stack, lab, "/hold") for _ in range(20)]
        wait_until(lambda: gateway.verdicts() == {"admitted": 3, "overloaded": 12}, "12 refusals")
        assert shop_pool(gateway)["cap"] == {"in_flight": 3, "max_in_flight": 3,
                                             "queued": 5, "queue": 5}
        at_the_door = gateway.stats()["events"]["door_refusals"]
        assert fetch(lab.client, "/once").status == 503
        assert gateway.stats()["events"]["door_refusals"] == at_the_door + 1
        assert "pool shop is full" in gateway.cli("explain", "/once").stdout
        wait_until(lambda: len(backend.requests) == 3, "three at the backend")
        released.set()
        assert Counter(client.read_response().status for client in clients) == {200: 8, 503: 12}
    assert fetch(lab.client, "/once").status == 200
    assert len(backend.requests) == 9


def test_a_port_that_is_passed_through_queues_its_connections(lab, backend, start_gateway):
    gateway = start_gateway(service={"mode": "tcp", "proxy_protocol": False},
                            pools=[pool(A, max_in_flight=1, queue_timeout="1min")])
    with ExitStack() as stack:
        first = send(stack, lab, "/first")
        assert first.read_response().status == 200
        second = send(stack, lab, "/second")
        wait_until(lambda: shop_pool(gateway)["cap"]["queued"] == 1, "a waiter")
        first.reset()
        assert second.read_response().status == 200
    assert backend.targets == ["/first", "/second"]


def test_a_port_that_is_passed_through_has_checks_and_a_breaker(lab, backend, start_gateway):
    closed, passed = endpoint(BACKENDS[0], 9), {"mode": "tcp", "proxy_protocol": False}
    gateway = start_gateway(service=passed, pools=[pool(closed, A, breaker={"requests": 2})],
                            dataplane={"lcores": TWO_LCORES["lcores"][:1]})
    assert [fetch(lab.client).status for _ in range(6)] == [200] * 6
    assert shop_pool(gateway)["servers"][closed]["state"] == "breaker_open"

    save(gateway, service=passed, dataplane={"lcores": TWO_LCORES["lcores"][:1]},
         pools=[pool(closed, A, health={"interval": "20ms", "timeout": "10s"})])
    gateway.cli("reload")
    await_state(gateway, closed, "unhealthy")
    assert gateway.stats()["pools"]["shop"]["servers"][A]["failed_checks"] == 0
    assert len(backend.requests) == 6


@pytest.mark.parametrize("health, text", [("connect", b""), ("/up", b"GET /up HTTP/1.1")])
def test_checks_have_a_proxy_header_where_connections_do(lab, start_gateway, health, text):
    with lab.backend.listen(BACKENDS[0], BACKEND_PORT) as listener:
        start_gateway(service={"mode": "tcp"}, pools=[pool(A, health=health)])
        listener.settimeout(10)
        with listener.accept()[0] as check:
            check.settimeout(10)
            sent = check.recv(1000)
    assert sent.startswith(b"\r\n\r\n\0\r\nQUIT\n") and sent[28:].split(b"\r\n")[0] == text


def test_clients_that_reset_do_not_overrun_the_cap(lab, backend, start_gateway):
    gateway = start_gateway(pools=[pool(A, max_in_flight=2, queue=0)], dataplane=TWO_LCORES)
    released = hold(backend)
    with ExitStack() as stack:
        for count in 1, 2:
            client = send(stack, lab, "/hold")
            wait_until(lambda: len(backend.requests) == count, "the request")
            client.reset()
        wait_until(lambda: gateway.stats()["gauges"]["connections"] == 0, "the resets")
        assert fetch(lab.client).status == 503
        released.set()
    wait_until(lambda: fetch(lab.client).status == 200, "a free place")


@pytest.mark.parametrize("keys", [{"max_in_flight": 16, "slow": "1min"}, {"slow": "500ms"}])
def test_low_priority_is_shed_as_a_pool_fills_or_slows(lab, backend, start_gateway, keys):
    gateway = start_gateway([{"path": "/page", "priority": "low"},
                             {"path": "/cached", "priority": "low", "cache": "1h"}],
                            pools=[pool(A, **keys)])
    assert fetch(lab.client, "/cached").status == 200
    released = hold(backend)
    with ExitStack() as stack:
        for _ in range(12):
            send(stack, lab, "/hold")
        wait_until(lambda: shop_pool(gateway)["busy"], "a busy pool")
        assert [fetch(lab.client, target).status
                for target in ("/page", "/cached?anew", "/cached", "/")] == [503, 503, 200, 200]
        released.set()
    wait_until(lambda: fetch(lab.client, "/page").status == 200, "the pool to recover")


def test_shed_refuses_a_share_until_unshed_or_its_time(lab, backend, start_gateway):
    def statuses(count, target="/buy/1"):
        return Counter(fetch(lab.client, target).status for _ in range(count))

    gateway = start_gateway([BUY, {"name": "page", "path": "/page", "cache": "1h"}],
                            control=CONTROL)
    gateway.cli("shed", "buy", "50%")
    assert 60 < statuses(200)[503] < 140
    assert statuses(5, "/page") == {200: 5}
    assert scrape(lab)['shed_ratio{service="shop",route="buy"}'] == 0.5

    gateway.cli("shed", "shop/buy", "100%", "--for", "1h")
    kill_and_await_successor(gateway, "controlplane")
    kill_and_await_successor(gateway, "dataplane")
    assert statuses(5) == {503: 5}
    assert "100% of shop/buy until" in gateway.cli("status").stdout
    assert gateway.report("explain", "/buy/1")["verdict"] == "overloaded"
    gateway.cli("unshed", "buy")
    assert statuses(5) == {200: 5}

    gateway.cli("shed", "page", "100%", "--for", "1s")
    wait_until(lambda: statuses(1, "/page") == {200: 1}, "the shedding to end")
    assert gateway.stats()["services"]["shop"]["routes"]["page"]["overloaded"] > 0
    assert gateway.status()["orders"]["shed"] == []


def test_hot_items_go_to_a_pool_of_their_own(lab, backend, start_gateway):
    name_servers(backend, "/buy/1", "/buy/2", "/buy/7")
    gateway = start_gateway([BUY | {"hot": {"pool": "hot", "items": [7], "rate": "5/s"}}],
                            pools=[pool(A), pool(B, name="hot")])
    assert [served_by(lab, f"/buy/{item}") for item in (7, 1)] == [B, A]
    wait_until(lambda: [served_by(lab, "/buy/1") for _ in range(10)][-1] == B, "a hot item")
    assert served_by(lab, "/buy/2") == A
    assert gateway.stats()["gauges"]["hot_items"] == 1
    assert gateway.report("explain", "/buy/1")["pool"] == "hot"


def test_bad_orders_and_a_damaged_file_change_nothing(lab, backend, start_gateway):
    (lab.directory / "state").mkdir()
    (lab.directory / "state" / "orders.state").write_text('{"drained": ["198.18')
    gateway = start_gateway([BUY])
    assert any("orders.state is damaged" in warning for warning in gateway.status()["warnings"])
    for words, exit_code, complaint in [
        (["drain", B], 1, "no pool has the server"),
        (["drain", "shop"], 2, "is not a server"),
        (["shed", "sell", "50%"], 1, "no route is named"),
        (["shed", "buy"], 2, "shed ROUTE SHARE"),
        (["shed", "buy", "0.5"], 2, "write it like 50%"),
        (["shed", "buy", "356%"], 2, "write it like 50%"),
    ]:
        done = gateway.cli(*words, check=False)
        assert done.returncode == exit_code and complaint in done.stderr
    assert gateway.status()["orders"] == {"drained": [], "shed": []}


def test_sound_orders_outlast_a_damaged_file_and_unsaved_ones_show(lab, backend, start_gateway):
    path = lab.directory / "state" / "orders.state"
    path.parent.mkdir()
    path.write_text(f'{{"drained": ["{A}", 7], "shed": []}}')
    gateway = start_gateway(servers=[A, B], control=CONTROL)
    kill_and_await_successor(gateway, "controlplane")
    assert gateway.status()["orders"]["drained"] == [A]

    path.unlink()
    path.mkdir()
    assert "cannot be saved" in gateway.cli("undrain", A).stdout
    assert scrape(lab)["state_saved"] == 0
    path.rmdir()
    gateway.cli("undrain", A)
    assert scrape(lab)["state_saved"] == 1
