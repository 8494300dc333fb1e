"""What Rushgate answers itself, and what it adds to the messages that it passes on."""

import hmac
import json
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest

from lab import tls
from lab.addresses import CLIENT, GATEWAY, crowd, endpoint
from lab.messages import Connection, chunked, fetch, request, response
from shop import BUY, URL, allowance, curl
from test_browser import CHROMIUM

pytestmark = pytest.mark.driver("dpdk")

SECRET = "a secret that is long enough to sign with"
ORIGIN = "https://shop.example"
PREFLIGHT = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}


def signed(user):
    expiry = int(time.time()) + 3600
    mac = hmac.new(SECRET.encode(), f"user\n{expiry}\n{user}".encode(), "sha256").hexdigest()
    return {"Cookie": f"uid={user}.{expiry}.{mac}"}


def test_preflights_spend_nothing_and_the_refusal_carries_the_headers(lab, backend, start_gateway):
    backend.reply("/buy/1", response(headers={"Access-Control-Allow-Origin": "*"}))
    gateway = start_gateway([BUY | {"methods": ["POST"], "limits": [allowance("ip", 2)]}],
                            service={"cors": {"origins": [ORIGIN], "credentials": True}})
    for status in 200, 200, 429:
        assert fetch(lab.client, "/buy/1", PREFLIGHT, method="OPTIONS").status == 204
        reply = fetch(lab.client, "/buy/1", {"Origin": ORIGIN}, b"")
        assert (reply.status, reply.values("Access-Control-Allow-Origin")) == (status, [ORIGIN])

    assert [seen.method for seen in backend.requests] == ["POST", "POST"]
    assert gateway.verdicts() == {"admitted": 2, "rate_limited": 1, "preflight": 3}
    assert gateway.stats()["events"]["connections_opened"] == 2
    told = gateway.report("explain", "/buy/1", "-X", "OPTIONS",
                          *(f"-H{name}: {value}" for name, value in PREFLIGHT.items()))
    assert [told[key] for key in ("verdict", "status", "rule", "route")] == [
        "preflight", 204, "cors", "buy"]


def test_chromium_reads_tokens_and_refusals_from_another_origin(lab, backend, start_gateway):
    reports = []
    page = Path(__file__).with_name("cors_page.html").read_bytes()
    backend.reply("/", response(page, headers={"Content-Type": "text/html"}))
    backend.reply("/cart/1", response(headers={"Access-Control-Allow-Origin": URL, "X-Left": "6",
                                               "Access-Control-Expose-Headers": "X-Left"}))
    backend.on("/report", lambda seen, connection: reports.append(json.loads(seen.body)))
    gateway = start_gateway(
        [{"path": "/cart/{item}",
          "token": {"issue": {"step": "pay", "in": "header:St", "ttl": "5min"}}},
         {"path": "/pay/{item}", "limits": [allowance("user", 2)],
          "token": {"require": {"step": "pay", "in": "header:St"}}}],
        service={"listen": [endpoint(GATEWAY, 80), endpoint(GATEWAY, 8000)], "user": "cookie:uid",
                 "cors": {"origins": [URL], "credentials": True, "headers": ["Content-Type"]}},
        secret_file=lab.write("secret", SECRET))
    gateway.cli("soldout", 42)

    browser = lab.client.start("env", f"HOME={lab.directory}", f"TMPDIR={lab.directory}", *CHROMIUM,
                               f"--user-data-dir={lab.directory}/profile", URL)
    report, = browser.wait_until(lambda: reports, "the page's report")

    assert report["cart"]["headers"]["x-left"] == "6"
    assert report["withoutToken"]["body"] == '{"error":"bad_token"}'
    assert report["soldOut"]["body"] == '{"error":"sold_out"}'
    assert [reply["status"] for reply in report["paid"]] == [200, 200, 429]
    assert int(report["paid"][2]["headers"]["retry-after"]) > 3000
    assert report["unlisted"] == "blocked"
    assert gateway.verdicts()["preflight"] >= 3  # it remembers the answer for each URL
    assert "OPTIONS" not in {seen.method for seen in backend.requests}


def test_a_route_refuses_with_a_long_page_that_a_disguise_copies(lab, backend, start_gateway):
    page = ("<p>" + "售罄了" * 400_000).encode()
    file = lab.directory / "gone.html"
    file.write_bytes(b"\xef\xbb\xbf" + page)
    gateway = start_gateway([BUY | {"responses": {"sold_out": {"status": 200, "file": file}}},
                             {"path": "/api/{item}"}],
                            blacklist={"entries": [crowd(1)], "action": "disguise"})
    gateway.cli("soldout", 42)

    genuine = fetch(lab.client, "/buy/42")
    assert (genuine.status, genuine.header("Content-Type")) == (200, "text/html; charset=utf-8")
    assert genuine.body == page
    assert fetch(lab.client, "/buy/1", source=crowd(1)) == genuine
    assert fetch(lab.client, "/api/42").body == b'{"error":"sold_out"}'
    assert gateway.report("explain", "/buy/42")["status"] == 200

    file.write_bytes(page * 9)
    gateway.cli("reload")
    assert fetch(lab.client, "/buy/42").body == page * 9
    assert backend.requests == []


def test_refusals_say_when_to_come_back_and_where_to_log_in(lab, backend, start_gateway):
    opens = int(time.time()) + 7200
    opens_at = datetime.fromtimestamp(opens, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    start_gateway([BUY | {"open": [{"from": opens_at}]}, {"path": "/cart", "require": ["user"]}],
                  service={"user": "cookie:uid"},
                  responses={"login_required": {"redirect": "/login?next={target}"}})

    reply = fetch(lab.client, "/buy/1")
    assert json.loads(reply.body) == {"error": "not_open", "opens_at": opens_at}
    assert opens - time.time() <= int(reply.header("Retry-After")) + 1 <= 7201
    assert curl(lab.client, "--location", f"{URL}/cart?a=1&b=2") == "ok"
    assert backend.targets == ["/login?next=%2Fcart%3Fa%3D1%26b%3D2"]


def test_the_door_redirects_to_https_where_the_route_then_serves(lab, backend, start_gateway):
    authority = tls.Authority(lab.directory)
    gateway = start_gateway([{"path": "/*", "redirect": "https"}],
                            service=tls.https_service(authority.issue(tls.SHOP_NAME)))

    reply = fetch(lab.client, "/buy?sku=1", body=b"order")
    assert (reply.status, reply.header("Location")) == (308, "https://shop.example/buy?sku=1")
    assert gateway.stats()["events"]["connections_opened"] == 0
    with tls.connect(lab.client, authority.client_context()) as connection:
        assert connection.ask(request("/buy?sku=1", body=b"order")).status == 200
    assert gateway.verdicts() == {"redirected": 1, "admitted": 1}
    assert [gateway.report("explain", f"{scheme}://{GATEWAY}/buy")["verdict"]
            for scheme in ("http", "https")] == ["redirected", "admitted"]


def test_only_rushgate_can_name_the_user_to_a_backend(lab, backend, start_gateway):
    forged = {"X-Rushgate-User": "eve", "X_Rushgate_User": "eve"}
    start_gateway(service={"user": {"from": "cookie:uid", "verify": "signed"},
                           "trusted_proxies": [CLIENT]},
                  secret_file=lab.write("secret", SECRET))
    for source in CLIENT, crowd(1):
        with Connection.open(lab.client, source=source) as connection:
            for login in signed("ann"), {"Cookie": "uid=ann"}:
                connection.ask(request("/", forged | login | {"Transfer-Encoding": "chunked"},
                                       chunked(b"a", trailers=b"X-Rushgate-User: eve\r\n")))

    assert [[field for field in seen.fields + seen.trailers if "rushgate" in field[0].lower()]
            for seen in backend.requests] == [[("X-Rushgate-User", "ann")], []] * 2
