"""Token buckets, counted exactly."""

import os
import time
from collections import Counter

import pytest

from lab.addresses import crowd
from lab.messages import Connection, fetch, request
from shop import BUY, URL, allowance, as_user, curl

USER = {"user": "cookie:uid"}


def test_a_burst_of_5_admits_exactly_5_of_60_parallel_requests(lab, backend, start_gateway):
    start_gateway([BUY | {"limits": [allowance("item", 5)]}])
    statuses = curl(lab.client, "--parallel", "--parallel-immediate", "--parallel-max", 60,
                    "--output", "/dev/null", "--write-out", r"%{http_code}\n",
                    f"{URL}/buy/42?try=[1-60]")
    assert Counter(statuses.split()) == {"200": 5, "429": 55}
    assert len(backend.requests) == 5


@pytest.mark.parametrize("lcores", [4, 1])
def test_a_burst_of_5_admits_exactly_5_of_100_on_any_lcores(lab, backend, start_gateway, lcores):
    cpus = sorted(os.sched_getaffinity(0))
    gateway = start_gateway([BUY | {"limits": [allowance("item", 5)]}],
                            dataplane={"lcores": [cpus[n % len(cpus)] for n in range(lcores)]})
    for item in range(3):
        clients = [Connection.open(lab.client, source=crowd(number)) for number in range(100)]
        for client in clients:
            client.send(request(f"/buy/{item}"))
        assert Counter(client.read_response().status for client in clients) == {200: 5, 429: 95}
    assert gateway.verdicts() == {"admitted": 15, "rate_limited": 285}
    assert len(backend.requests) == 15


def test_a_client_that_polls_faster_than_the_refill_gets_its_rate(lab, backend, start_gateway):
    interval_s = 0.1
    start_gateway(service={"limits": [{"per": "ip", "rate": "10/s", "burst": 1}]})
    client = Connection.open(lab.client)
    started = last_admitted = time.monotonic()
    while len(backend.requests) < 8:
        asked = time.monotonic()
        reply = client.ask(request())
        if reply.status == 200:
            last_admitted = time.monotonic()
        else:
            assert (reply.status, reply.header("Retry-After")) == (429, "1")
            assert asked - last_admitted < interval_s * 1.1, "refused although a token was due"
        time.sleep(0.002)
    assert last_admitted - started > 7 * interval_s * 0.95


def test_a_user_who_is_refused_spends_none_of_the_items_tokens(lab, backend, start_gateway):
    start_gateway([BUY | {"limits": [allowance("item", 10), allowance("user", 2)]}], service=USER)

    def buy(user):
        return fetch(lab.client, "/buy/42", as_user(user)).status

    assert [buy("greedy") for _ in range(50)] == [200] * 2 + [429] * 48
    assert [buy(f"other{number}") for number in range(9)] == [200] * 8 + [429]


def test_each_kind_of_key_has_a_bucket_for_each_value(lab, backend, start_gateway):
    keys = {"ip": "ip", "user": "user", "item": "item", "route": "route",
            "device": "header:X-Device", "pair": ["user", "item"]}
    start_gateway([{"name": name, "path": f"/{name}/{{item}}", "limits": [allowance(per, 1)]}
                   for name, per in keys.items()], service=USER)

    def buy(route, ip=0, user=0, item=0, device=0):
        headers = as_user(user) | {"X-Device": str(device)}
        return fetch(lab.client, f"/{route}/{item}", headers, source=crowd(ip)).status

    fresh_buckets = {"route": [], "pair": ["user", "item"]}
    for route in keys:
        assert buy(route) == 200
        admitted = [changed for changed in ("ip", "user", "item", "device")
                    if buy(route, **{changed: 1}) == 200]
        assert admitted == fresh_buckets.get(route, [route])


def test_a_request_without_the_key_is_limited_by_its_address(lab, backend, start_gateway):
    start_gateway(service=USER | {"limits": [allowance("user", 1)]})
    assert [fetch(lab.client, source=crowd(n)).status for n in (1, 1, 2)] == [200, 429, 200]
    assert fetch(lab.client, headers=as_user(crowd(3))).status == 200
    assert fetch(lab.client, source=crowd(3)).status == 200


def test_a_services_limit_is_shared_by_all_its_requests(lab, backend, start_gateway):
    start_gateway([BUY], service={"limits": [allowance("ip", 2)]}).cli("soldout", 9)
    targets = ["/buy/9", "/buy/9", "/buy/1", "/about", "/buy/2", "/about"]
    assert [fetch(lab.client, target).status for target in targets] == [
        410, 410, 200, 200, 429, 429]
