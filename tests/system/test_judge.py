"""Lists, routes and items, as a client meets them."""

import pytest

from lab.addresses import BACKEND_PORT, GATEWAY, crowd, endpoint
from lab.capture import Capture
from lab.messages import Connection, chunked, fetch, request
from lab.process import wait_until
from shop import BUY, FORM, JSON, ORDER, allowance, as_user


def test_a_blacklisted_address_gets_no_packet_at_all(lab, backend, start_gateway):
    lab.write("drop.txt", "198.19.1.0/24\n")
    gateway = start_gateway(blacklist={"entries": ["198.19.0.9"], "files": ["drop.txt"]})
    with Capture(lab, lab.client) as capture:
        for source in "198.19.0.9", "198.19.1.0", "198.19.1.255":
            attempt = lab.client.tcp_socket(GATEWAY, source)
            attempt.settimeout(0.1)
            with pytest.raises(TimeoutError), attempt:
                attempt.connect((GATEWAY, 80))
        wait_until(lambda: gateway.stats()["drops"]["blacklisted"] >= 3, "the drops")
    assert capture.segments(GATEWAY) == []
    for neighbour in "198.19.0.8", "198.19.0.10", "198.19.2.0":
        assert fetch(lab.client, source=neighbour).status == 200


def test_the_allowlist_beats_the_blacklist_and_address_limits_only(lab, backend, start_gateway):
    friend = "198.19.1.5"
    gateway = start_gateway([BUY | {"limits": [allowance("ip", 1), allowance("item", 3)]}],
                            blacklist={"entries": ["198.19.1.0/24"], "action": "refuse"},
                            allowlist={"entries": [friend]})
    gateway.cli("soldout", 2)
    assert fetch(lab.client, "/buy/1", source="198.19.1.6").status == 403
    assert [fetch(lab.client, "/buy/1", source=friend).status for _ in range(4)] == [
        200, 200, 200, 429]
    assert fetch(lab.client, "/buy/2", source=friend).status == 410


def test_the_item_is_found_in_every_kind_of_source(lab, backend, start_gateway):
    sources = ["query:sku", "header:X-Sku", "cookie:sku", "form:sku", "json:cart.sku"]
    gateway = start_gateway([BUY, ORDER | {"item": sources}])
    gateway.cli("soldout", 42)
    for item, status in ("42", 410), ("43", 200):
        for data in [request(f"/buy/{item}"),
                     request(f"/order?size=9&sku={item}"),
                     request("/order", {"x-sku": item}),
                     request("/order", {"Cookie": f"a=1; sku={item}"}),
                     request("/order", FORM, f"size=9&sku={item}".encode()),
                     request("/order", JSON, b'{"cart": {"sku": %s}}' % item.encode()),
                     request("/order", JSON, b'{"sku": 1, "cart": {"sku": "%s"}}' % item.encode())]:
            assert Connection.open(lab.client).ask(data).status == status, data
            if status == 200:
                assert backend.requests[-1].body == data.partition(b"\r\n\r\n")[2]
    assert gateway.verdicts() == {"sold_out": 7, "admitted": 7}
    assert len(backend.requests) == 7


def test_no_other_spelling_of_a_path_gets_past_its_rule(lab, backend, start_gateway):
    start_gateway([BUY | {"hosts": ["shop.example"]}]).cli("soldout", 42)
    for target in ["/buy/%34%32", "/buy/./42", "/buy/x/../42", "/buy/%2e/42", "//buy//42",
                   "/buy/42/", "/BUY/42", "/%62uy/42", "/buy;v=1/42;jsessionid=7", "/../buy/42",
                   "/buy/42?x", "http://shop.example/buy/42", "HTTP://SHOP.example:80/buy/42"]:
        assert fetch(lab.client, target).status == 410, target
    for target in "/buy%2F42", "/buy/42#x", "/buy/42%00", "/buy\\42", "buy/42", "/x/..;/buy/42":
        assert fetch(lab.client, target).status in (400, 410), target
    for host in "Shop.Example:80", "shop.example.", "SHOP.EXAMPLE":
        assert fetch(lab.client, "/buy/42", {"Host": host}).status == 410, host
    assert fetch(lab.client, "http://shop.example/buy/42", {"Host": "other.example"}).status == 410
    assert backend.requests == []

    others = ["/buy/420", "/buy/4", "/BUY/./%34%33/?a=%20+b"]
    assert [fetch(lab.client, target).status for target in others] == [200] * 3
    assert backend.targets == others


def test_no_other_spelling_of_a_key_gets_past_its_rule(lab, backend, start_gateway):
    route = ORDER | {"item": ["query:sku", "form:sku", "json:sku"], "item_format": "integer"}
    start_gateway([route]).cli("soldout", 42)
    for data in [request("/order?%73ku=%34%32"), request("/order?sku=042"),
                 request("/order?sku=%2B42"), request("/order?sku=42&sku=42"),
                 request("/order", FORM, b"s%6bu=4%32"),
                 request("/order", JSON, rb'{"\u0073ku": "\u00342"}'),
                 request("/order", {"content-type": "Application/JSON; charset=utf-8"},
                         b' {\n"sku"\t:42 } '),
                 request("/order", JSON | {"Transfer-Encoding": "chunked"},
                         chunked(b'{"sku": 4', b"2}"))]:
        assert Connection.open(lab.client).ask(data).status == 410, data
    for data in [request("/order"), request("/order?sku=1&sku=42"), request("/order?sku=42x"),
                 request("/order", JSON, b'{"sku": 1, "sku": 42}'),
                 request("/order", JSON, b'{"sku": 1'), request("/order", JSON, b'{"sku": 42.0}'),
                 request("/order?sku=1", JSON, b'{"sku": 42}')]:
        assert Connection.open(lab.client).ask(data).status == 400, data
    assert backend.requests == []


def test_the_first_route_that_matches_host_method_and_item_wins(lab, backend, start_gateway):
    gateway = start_gateway([BUY | {"name": "host", "hosts": ["vip.example"]},
                             BUY | {"name": "method", "methods": ["POST"]},
                             BUY | {"name": "item", "items": ["7"]},
                             {"name": "prefix", "path": "/buy/*"}])
    for data, route in [(request("/buy/7", {"Host": "vip.example"}, b""), "host"),
                        (request("/buy/7", body=b""), "method"), (request("/buy/7"), "item"),
                        (request("/buy/8/details"), "prefix"), (request("/buyer"), "unmatched")]:
        assert Connection.open(lab.client).ask(data).status == 200
        assert gateway.stats()["services"]["shop"]["routes"][route]["admitted"] == 1, route


def test_a_page_that_ignores_sold_out_is_served_from_its_own_pool(lab, backend, start_gateway):
    pools = [{"name": name, "servers": [endpoint(address, BACKEND_PORT)]}
             for name, address in zip(["shop", "pages"], lab.backends)]
    page = {"name": "page", "path": "/sale/{item}", "sold_out": "ignore", "pool": "pages"}
    start_gateway([BUY, page], pools=pools).cli("soldout", 42)
    assert fetch(lab.client, "/buy/42").status == 410
    assert fetch(lab.client, "/sale/42").status == 200
    assert [visit.server for visit in backend.visits] == [lab.backends[1]]


def test_each_service_applies_its_own_rules(lab, backend, start_gateway):
    start_gateway(services=[
        {"name": "strict", "listen": [endpoint(GATEWAY, 80)], "pool": "shop",
         "limits": [allowance("ip", 1)]},
        {"name": "open", "listen": [endpoint(GATEWAY, 81)], "pool": "shop"}])
    assert [fetch(lab.client, port=port).status for port in (80, 81, 80, 81)] == [
        200, 200, 429, 200]


def test_the_user_is_found_among_any_neighbouring_cookies(lab, backend, start_gateway):
    start_gateway(service={"user": "cookie:uid", "limits": [allowance("user", 1)]})
    twelve_kb = "; ".join(f"c{number}={'v' * 294}" for number in range(41))
    jars = [twelve_kb + "; uid=USER", "xuid=1; old_uid=2; uid=USER; uidx=3",
            'prefs={"a": 1, "b": "c d"}; uid=USER', 'broken="open; uid=USER',
            "flag; =nameless;;uid=USER", "city=Z\xfcrich; next=/?uid=1; uid=USER",
            "uid=USER; uid=other"]
    for number, jar in enumerate(jars):
        cookies = jar.replace("USER", f"user{number}")
        assert fetch(lab.client, headers={"Cookie": cookies}, source=crowd(number)).status == 200
        assert backend.requests[-1].values("Cookie") == [cookies]
        assert fetch(lab.client, headers=as_user(f"user{number}")).status == 429, jar[-60:]
