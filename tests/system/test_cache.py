"""Pages are fetched once for everybody, over the kernel's TCP and on several lcores."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import tls
from lab.addresses import crowd
from lab.messages import Connection, chunked, fetch, request, response
from lab.process import wait_until
from shop import allowance, noise

PAGE = {"name": "page", "path": "/sale/{item}", "cache": "1h"}


def two_lcores():
    cpus = sorted(os.sched_getaffinity(0))
    return {"lcores": [cpus[0], cpus[-1]]}


def gather(lab, gateway, requests):
    """Returns once all have been admitted."""
    admitted = gateway.verdicts().get("admitted", 0) + len(requests)
    clients = [Connection.open(lab.client, source=crowd(n)) for n in range(len(requests))]
    for client, data in zip(clients, requests):
        client.send(data)
    wait_until(lambda: gateway.verdicts().get("admitted") == admitted, "every admission")
    return clients


def test_a_crowd_costs_one_fetch_a_variant_though_the_fetcher_leaves(lab, backend, start_gateway):
    may_answer = threading.Event()
    pages = {"en": noise(60_000), "fr": noise(50_000)}

    def answer(seen, connection):
        may_answer.wait()
        connection.send(response(chunked(pages[seen.header("Accept-Language")]), headers={
            "Vary": "Accept-Language", "Transfer-Encoding": "chunked"}))
    backend.on("/sale/1", answer)
    gateway = start_gateway([PAGE], dataplane=two_lcores())
    languages = ["en", "fr"] * 20

    fetcher, = gather(lab, gateway, [request("/sale/1", {"Accept-Language": "en"})])
    clients = gather(lab, gateway, [request("/sale/1", {"Accept-Language": each})
                                    for each in languages])
    fetcher.reset()
    may_answer.set()

    assert all(client.read_response().body == pages[language]
               for client, language in zip(clients, languages))
    assert Counter(seen.header("Accept-Language") for seen in backend.requests) == {
        "en": 1, "fr": 1}
    events = gateway.stats()["events"]
    assert (events["cache_hits"], events["cache_misses"]) == (39, 2)


@pytest.mark.driver("dpdk")
def test_a_reply_that_sets_a_cookie_goes_to_its_own_client(lab, backend, start_gateway):
    may_answer = threading.Event()

    def answer(seen, connection):
        may_answer.wait()
        connection.send(response(headers={"Set-Cookie": f"name={seen.header('Name')}"}))
    backend.on("/sale/1", answer)
    gateway = start_gateway([PAGE], dataplane=two_lcores())

    clients = gather(lab, gateway, [request("/sale/1", {"Name": str(n)}) for n in range(10)])
    may_answer.set()
    assert [client.read_response().header("Set-Cookie") for client in clients] == [
        f"name={n}" for n in range(10)]


@pytest.mark.driver("dpdk")
def test_a_page_of_nginx_is_served_over_tls_and_judged_each_time(lab, nginx, start_gateway):
    page = noise(700_000)
    (nginx.root / "sale").mkdir()
    (nginx.root / "sale/1").write_bytes(page)
    authority = tls.Authority(lab.directory)
    gateway = start_gateway([PAGE | {"limits": [allowance("route", 3)]}],
                            service=tls.https_service(authority.issue(tls.SHOP_NAME)))

    with tls.connect(lab.client, authority.client_context()) as connection:
        first = connection.ask(request("/sale/1"))
        assert first.body == page
        assert connection.ask(request("/sale/1")).body == page
        conditional = request("/sale/1", {"If-None-Match": first.header("ETag")})
        assert connection.ask(conditional).status == 304
    assert fetch(lab.client, "/sale/1").status == 429
    events = gateway.stats()["events"]
    assert (events["cache_hits"], events["cache_misses"]) == (2, 1)
    assert "cache" in {check["rule"] for check in gateway.report("explain", "/sale/1")["checks"]}


@pytest.mark.driver("dpdk")
def test_lcores_do_not_race_for_pages_that_expire(lab, backend, start_gateway, monkeypatch):
    """The lab fails on any report of ThreadSanitizer."""
    monkeypatch.setenv("RUSHGATE_PREFIX", os.environ["RUSHGATE_TSAN_PREFIX"])

    def page(item, language):
        return f"{item}{language}".encode() * 20_000

    for item in range(3):
        backend.on(f"/sale/{item}", lambda seen, connection, item=item: connection.send(response(
            page(item, seen.header("Language")), headers={"Vary": "Language"})))
    gateway = start_gateway([PAGE | {"cache": "50ms"}], dataplane=two_lcores())

    def read(number):
        with Connection.open(lab.client, source=crowd(number)) as connection:
            for turn in range(10):
                item, language = turn % 3, str(number % 2)
                reply = connection.ask(request(f"/sale/{item}", {"Language": language}))
                assert reply.body == page(item, language)
        if number % 8 == 0:
            gateway.cli("reload")

    with ThreadPoolExecutor(8) as readers:
        list(readers.map(read, range(24)))
    events = gateway.stats()["events"]
    assert events["cache_hits"] > 0 and events["cache_misses"] > 6
