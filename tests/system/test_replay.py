"""`rushgate replay` on captures that are written by hand: what the engine makes of them."""

import pytest
from shop import BUY, JSON, ORDER, allowance, as_user, noise, request_of_size
from staging import CLIENT_HELLO, Stage

from lab.addresses import GATEWAY, crowd
from lab.frames import RST
from lab.gateway import program
from lab.messages import chunked, request
from lab.process import run

ONE_A_SECOND = {**BUY, "limits": {"per": "ip", "rate": "1/s", "burst": 1}}
REDIS = {"url": "unix:///nowhere", "stock_key": "stock:{item}"}


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


def test_limits_refill_on_the_captures_clock(stage):
    stage.configure([ONE_A_SECOND])
    for at_s in 0, 0.5, 0.999, 1.001, 1.5, 86400, 86400 * 365:
        stage.ask(at_s, request("/buy/1"))
    assert stage.replay().verdicts == {"admitted": 4, "rate_limited": 3}


def test_a_client_that_the_door_has_closed_on_connects_again(stage):
    stage.configure([{**BUY, "limits": allowance("ip", 2)}])
    talk = stage.talk().open()
    for second, item in enumerate("11223"):
        talk.say(second, request(f"/buy/{item}"))
    talk.say(9, request("/buy/1", method="HEAD") + request("/") * 3 + request("/buy/1"))
    stage.talk(crowd(2)).open().say(0, request("/buy/1") * 1000)
    report = stage.replay("--soldout", 1)
    assert report.verdicts == {"sold_out": 1004, "admitted": 5, "rate_limited": 1}
    assert report.played == {"frames": 9, "connections": 2, "requests": 1010}
    assert report.json["events"]["door_refusals"] == 1002


def test_a_keep_alive_client_outlasts_the_gateways_idle_timeout(stage):
    stage.talk().open().say(200, request()).say(210, request()).say(400, request())
    report = stage.replay()
    assert report.verdicts == {"admitted": 3}
    assert report.json["events"]["connections_opened"] == 2


def test_a_slow_client_meets_the_request_timeout(stage):
    for pause_s in 14, 16:
        stage.talk().open().say(0, request()[:9]).say(pause_s, request()[9:]).say(20, request())
    report = stage.replay()
    assert report.verdicts == {"admitted": 3}
    assert report.played["unanswered_requests"] == report.json["events"]["client_timeouts"] == 1


@pytest.mark.parametrize("item, verdict", [(1, "sold_out"), (2, "admitted")])
def test_bodies_of_every_framing_and_size_are_one_request(stage, item, verdict):
    stage.configure([ORDER, BUY], responses={"sold_out": {"body": "x" * 100_000}})
    order, talk = b'{"sku": %d}' % item, stage.talk().open()
    stream = (request("/order", JSON, order) + b"\r\n" +
              request("/order", {**JSON, "Transfer-Encoding": "chunked"}, method="POST") +
              chunked(order[:4], order[4:], trailers=b"Sum: 1\r\n") +
              request(f"/buy/{item}", {"Expect": "100-continue"}, request("/") + noise(300_000)) +
              request(f"/buy/{item}", version="1.0") + request(f"/buy/{item}"))
    for start in range(0, len(stream), 60_000):
        talk.say(0, stream[start:start + 60_000])
    report = stage.replay("--soldout", 1)
    assert report.verdicts == {verdict: 5}
    assert report.played.keys() == {"frames", "connections", "requests"}


def test_bad_requests_are_invalid_and_the_next_is_still_played(stage):
    stage.talk().open().say(0, b"GET / HTTP/1.1\r\nno colon\r\n\r\n").say(1, request())
    stage.talk().open().say(0, request_of_size(40_000) + request())
    stage.ask(0, noise(500))
    stage.ask(0, request()[:20])
    stage.talk().open().say(0, request()[:20]).say(1, b"", RST)
    report = stage.replay()
    assert report.verdicts == {"invalid": 4, "admitted": 2}


def test_what_follows_an_upgrade_is_not_judged(stage):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    stage.talk().open().say(0, request("/live", upgrade)).say(1, b"\x81\x02hi").close(2)
    report = stage.replay()
    assert (report.verdicts, report.not_played) == ({"admitted": 1}, {"stray_bytes": 4})


@pytest.mark.parametrize("action, verdicts, dropped", [
    ("drop", {"admitted": 1}, 3), ("refuse", {"admitted": 1, "blacklisted": 3}, 0)])
def test_the_blacklist_drops_or_refuses_each_request(stage, action, verdicts, dropped):
    stage.configure(blacklist={"entries": ["198.19.0.0/24"], "action": action},
                    allowlist={"entries": [crowd(2)]})
    stage.talk(crowd(1)).open().say(0, request() * 2).say(1, request())
    stage.ask(0, request(), client=crowd(2))
    report = stage.replay()
    assert (report.verdicts, report.played.get("dropped_requests", 0)) == (verdicts, dropped)


def test_a_proxys_header_names_the_client_on_every_new_connection(stage):
    stage.configure([{**BUY, "limits": allowance("ip", 1)}],
                    {"trusted_proxies": [crowd(1)], "client_from": "proxy_protocol"})
    for client in crowd(7), crowd(8):
        header = f"PROXY TCP4 {client} 198.18.0.1 1000 80\r\n".encode()
        stage.talk().open().say(0, header + request("/buy/1", version="1.0") * 2)
    stage.talk().say(0, request("/buy/1"))
    report = stage.replay()
    assert report.verdicts == {"admitted": 2, "rate_limited": 2}
    assert report.not_played == {"nameless_connections": 1}


def test_a_slow_backend_fills_the_gateways_tables(stage):
    stage.configure(dataplane={"tables": {"backend_connections": 4}})
    for number in range(10):
        stage.ask(number / 100, request(), client=crowd(number))
    assert stage.replay().verdicts == {"admitted": 10}
    assert stage.replay("--backend-delay", "1s").verdicts == {"admitted": 4, "overloaded": 6}


def test_a_route_opens_by_the_captures_time_or_by_a_given_one(stage):
    stage.configure([{**BUY, "open": {"from": "2027-01-01T18:00:10+08:00",
                                      "until": "2027-01-01T18:00:20+08:00"}}])
    for at_s in 0, 9.999, 10, 19.999, 20:
        stage.ask(at_s, request("/buy/1"))
    assert stage.replay().verdicts == {"not_open": 3, "admitted": 2}
    assert stage.replay("--start", "2027-01-01T11:00:10+01:00").verdicts == {"not_open": 3,
                                                                             "admitted": 2}
    assert stage.replay("--start", "2027-01-01T10:00:11Z").verdicts == {"not_open": 4,
                                                                        "admitted": 1}


def test_orders_take_stock_once_the_shop_has_answered(stage):
    stage.configure([{**BUY, "stock": {"factor": 2, "window": "10s"}}], redis=REDIS)
    for at_s, items in (0, "1" * 10 + "22"), (2, "1"):
        for item in items:
            stage.ask(at_s, request(f"/buy/{item}"))
    report = stage.replay("--stock", "1=3", "--stock", "2=0", "--backend-delay", "1s")
    assert (report.verdicts, report.warnings) == ({"admitted": 6, "busy": 4, "sold_out": 3}, [])
    assert report.played["units_sold"] == 3
    report = stage.replay()
    assert report.verdicts == {"admitted": 13} and "--stock" in report.warnings[0]


def test_only_the_route_for_orders_takes_stock_however_many_come(stage):
    stage.configure([{**BUY, "name": "look", "path": "/look/{item}"}, BUY], redis=REDIS)
    stage.talk().open().say(0, request("/look/1") * 10 + request("/buy/1") * 500)
    report = stage.replay("--stock", "1=400", "--orders", "shop/buy")
    assert report.verdicts == {"admitted": 410, "sold_out": 100}
    assert "--orders" in stage.replay("--stock", "1=400").warnings[0]


@pytest.mark.parametrize("key, sold_out", [("stock:{item}", 2), ("stock:{item}:{slot}", 1)])
def test_an_item_without_stock_is_as_missing_stock_says(stage, key, sold_out):
    stage.configure([{**BUY, "open": {"from": "2027-01-01T00:00:00Z"}},
                     {**BUY, "name": "look", "path": "/look/{item}"}],
                    redis={**REDIS, "stock_key": key, "missing_stock": "sold_out"})
    stage.ask(0, request("/buy/1") + request("/buy/2") + request("/look/2"))
    assert stage.replay("--stock", "1=5").verdicts == {"admitted": 3 - sold_out,
                                                       "sold_out": sold_out}


def test_todays_https_configuration_plays_a_plain_capture_on_any_machine(stage):
    tls = {"certificates": [{"cert": "absent.pem", "key": "absent.key"}]}
    stage.configure([{**BUY, "redirect": "https", "limits": allowance("ip", 1)}],
                    {"listen": f"{GATEWAY}:443", "listen_plain": f"{GATEWAY}:80", "tls": tls},
                    secret_file="absent", control={"user": "absent", "group": "absent"},
                    redis={**REDIS, "password_file": "absent"})
    stage.ask(0, CLIENT_HELLO, port=443)
    stage.ask(0, request("/buy/1") * 2, port=8080)
    assert stage.replay().verdicts == {"admitted": 1, "rate_limited": 1}
    complaints = stage.run().stderr
    assert "absent, so no recorded" in complaints and "no request was redirected" in complaints
    assert run(program(), "check", "-c", stage.config_path, check=False).returncode == 1


def test_a_state_file_tells_the_story_of_a_sale(stage):
    stage.configure([{**BUY, "require": ["reservation", "purchase_limit"]}],
                    redis={"url": "unix:///nowhere"}, blacklist={"action": "refuse"})
    state = stage.write("state.txt", "\ufeff" + "\r\n".join([
        "at 2s restock 7", "at 1s soldout 7  # the first batch", "", "# who may buy",
        'reserved "7" ann', "at 3s block-user ann", "at 4s unblock-user ann",
        "at 5s block 198.19.0.0/24", "at 6s unblock 198.19.0.0/24", "at 7s bought 7 ann"]))
    talk = stage.talk().open().say(0, request("/buy/7", as_user("bob")))
    for second in range(8):
        talk.say(second, request("/buy/7", as_user("ann")))
    assert stage.replay("--state", state).verdicts == {
        "admitted": 4, "not_reserved": 1, "sold_out": 1, "blacklisted": 2, "limit_reached": 1}


def test_a_ban_starts_and_ends_on_the_captures_clock(stage):
    stage.configure([ONE_A_SECOND],
                    {"ban": {"per": "ip", "after": 2, "within": "10s", "for": "1min"}})
    talk = stage.talk().open()
    for at_s in 0, 0.1, 0.2, 5, 59, 61:
        talk.say(at_s, request("/buy/1"))
    report = stage.replay()
    assert report.verdicts == {"admitted": 2, "rate_limited": 2}
    assert (report.played["bans"], report.played["dropped_requests"]) == (1, 2)


def test_the_cache_spares_the_backend_and_a_preflight_is_answered(stage):
    stage.configure([{"name": "page", "path": "/sale", "cache": "1s"}],
                    {"cors": {"origins": ["https://shop.example"]}})
    for number in range(20):
        stage.ask(number / 10, request("/sale"), client=crowd(number))
    preflight = request("/sale", {"Origin": "https://shop.example",
                                  "Access-Control-Request-Method": "POST"}, method="OPTIONS")
    stage.talk().open().say(0, preflight + request("/") + preflight + request("/"))
    report = stage.replay()
    assert report.verdicts == {"admitted": 22, "preflight": 2}
    assert report.json["pools"]["shop"]["servers"]["198.18.0.10:8080"]["requests"] == 4


def test_a_slow_backend_fills_the_pool_and_its_queue_but_stays_healthy(stage):
    stage.configure(pools=[{"name": "shop", "servers": ["198.18.0.10:8080"], "max_in_flight": 2,
                            "queue": 3, "health": {"path": "/healthz", "status": 204}}])
    for number in range(20):
        stage.ask(number // 10 * 100, request(), client=crowd(number))
    report = stage.replay("--backend-delay", "100ms")
    assert report.verdicts == {"admitted": 10, "overloaded": 10}
    assert report.json["pools"]["shop"]["servers"]["198.18.0.10:8080"]["state"] == "up"


def test_a_limit_of_the_fleet_is_wholly_the_replays(stage):
    stage.configure([{**BUY, "limits": {"per": "item", "rate": "10/s", "scope": "fleet"}}],
                    redis={"url": "unix:///nowhere"})
    for second in 0, 5, 500:
        stage.talk().open(second).say(second, request("/buy/1") * 15)
    assert stage.replay().verdicts == {"admitted": 30, "rate_limited": 15}
