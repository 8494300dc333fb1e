"""The rules of a sale, as a client meets them. None depends on the driver but `disguise`."""

import json
import re
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
import yaml

from lab.messages import fetch, response
from lab.process import wait_until
from operating import await_status, await_sync, kill_and_await_successor
from shop import BUY, FORM, allowance, as_user
from signing import FAR, MANUAL, ROOT, SECRET, jwt, shop

NEW_SECRET = b"a secret that came later"
SHANGHAI = ZoneInfo("Asia/Shanghai")

one_driver = pytest.mark.driver("xdp")


@pytest.fixture
def secret_file(lab):
    return lab.write("secret", SECRET.decode() + "\n")


@pytest.fixture
def ask(lab):
    """Takes the arguments of fetch, and returns the verdict."""
    def verdict(*arguments, **options):
        reply = fetch(lab.client, *arguments, **options)
        return "admitted" if reply.status == 200 else json.loads(reply.body)["error"]
    return verdict


def assert_every_refusal_was_at_the_door(gateway):
    stats = gateway.stats()
    refusals = sum(stats["requests"].values()) - stats["requests"]["admitted"]
    assert stats["events"]["door_refusals"] == refusals > 0


@one_driver
def test_a_route_opens_by_the_wall_clock_and_says_when(lab, backend, start_gateway, ask):
    soon = datetime.now(SHANGHAI).replace(microsecond=0) + timedelta(seconds=4)
    later = soon + timedelta(hours=5)
    daily = {"zone": "Asia/Shanghai", "times": f"{later:%T}-{later + timedelta(hours=1):%T}"}
    gateway = start_gateway([BUY | {"open": {"from": soon.isoformat()}},
                             {"path": "/later", "open": daily}])
    closed = fetch(lab.client, "/later")
    assert closed.status == 403
    assert datetime.fromisoformat(json.loads(closed.body)["opens_at"]) == later
    assert later.timestamp() - time.time() <= int(closed.header("Retry-After")) <= 5 * 3600 + 4
    assert [gateway.report("explain", "/later", "--at", moment.isoformat())["verdict"]
            for moment in (later - timedelta(seconds=1), later)] == ["not_open", "admitted"]
    wait_until(lambda: ask("/buy/1") == "admitted", "the opening")
    assert time.time() >= soon.timestamp()
    assert_every_refusal_was_at_the_door(gateway)


@one_driver
def test_reservations_purchases_and_parameters_are_required(lab, backend, redis, start_gateway,
                                                            ask):
    redis.call("SADD", "rushgate:reserved:1", "ann", "bob")
    redis.call("SADD", "rushgate:bought:1", "bob")
    amount = {"from": "form:n", "format": "integer", "max": 2}
    gateway = start_gateway([BUY | {"require": ["reservation", "purchase_limit", amount]}],
                            service={"user": "cookie:uid"}, redis={"url": redis.url},
                            responses={"login_required": {"redirect": "/login?next={target}"}})
    await_sync(gateway)
    assert [ask("/buy/1", FORM | as_user(user), body) for user, body in [
        ("ann", b"n=2"), ("ann", b"n=3"), ("ann", b"m=1"), ("bob", b"n=1"), ("eve", b"n=1")]] == [
        "admitted", "invalid", "invalid", "limit_reached", "not_reserved"]
    stranger = fetch(lab.client, "/buy/1")
    assert stranger.status // 100 == 3
    assert re.fullmatch(r"/login\?next=(/|%2F)buy(/|%2F)1", stranger.header("Location"))
    report = gateway.report("explain", "/buy/1", "-b", "uid=eve", "-d", "n=1")
    assert (report["rule"], report["reason"]) == (
        "require", "the user has no reservation for the item")
    assert len(backend.requests) == 1
    assert_every_refusal_was_at_the_door(gateway)


@one_driver
@pytest.mark.parametrize("verify, good, bad", [
    ("signed", shop.signed_user(SECRET, "ann", FAR),
     ["ann", shop.signed_user(NEW_SECRET, "ann", FAR), shop.signed_user(SECRET, "ann", 10 ** 9)]),
    ("jwt", jwt({"sub": "ann", "exp": FAR}),
     [jwt({"sub": "ann"}, NEW_SECRET), jwt({"sub": "ann"}, algorithm="none"),
      jwt({"sub": "ann", "exp": 10 ** 9}), jwt({"sub": "ann", "nbf": FAR})]),
], ids=["signed", "jwt"])
def test_the_backend_hears_only_of_verified_users(backend, start_gateway, secret_file, ask,
                                                  verify, good, bad):
    gateway = start_gateway([BUY | {"require": "user"}], secret_file=secret_file,
                            service={"user": {"from": "cookie:uid", "verify": verify}})
    claim = {"X-Rushgate-User": "admin"}
    assert {ask("/buy/1", as_user(proof)) for proof in bad} == {"login_required"}
    assert ask("/buy/1", as_user(good) | claim) == ask("/", as_user(bad[0]) | claim) == "admitted"
    assert [each.header("X-Rushgate-User") for each in backend.requests] == ["ann", None]
    gateway.cli("block", "--user", "ann")
    assert ask("/", as_user(good)) == "blacklisted"
    assert_every_refusal_was_at_the_door(gateway)


@one_driver
def test_a_reload_brings_a_first_secret(backend, start_gateway, secret_file, ask):
    gateway = start_gateway([BUY])
    config = yaml.safe_load(gateway.config_path.read_text()) | {"secret_file": str(secret_file)}
    config["services"][0]["user"] = {"from": "cookie:uid", "verify": "signed"}
    config["services"][0]["routes"][0]["require"] = "user"
    gateway.config_path.write_text(yaml.safe_dump(config))
    gateway.cli("reload")
    assert ask("/buy/1", as_user("ann")) == "login_required"
    assert ask("/buy/1", as_user(shop.signed_user(SECRET, "ann", FAR))) == "admitted"


@one_driver
def test_the_manual_s_test_vectors_are_right_and_pass(backend, start_gateway, secret_file, ask):
    start_gateway([{"path": path, "token": {"require": {"step": step, "in": "query:st"}}}
                   for step, path in [("pay", "/pay/{item}"), ("captcha", "/captcha")]],
                  service={"user": {"from": "cookie:uid", "verify": "signed"}},
                  secret_file=secret_file)
    vectors = MANUAL.partition("### Test vectors")[2]
    assert f"`{SECRET.decode()}`" in vectors
    assert f"`{shop.signed_user(SECRET, 'ann', FAR)}`" in vectors
    rows = [[cell.strip("` ") for cell in line.split("|")[1:-1]]
            for line in vectors.splitlines() if line.startswith("| `")]
    assert len(rows) == 3
    for step, user, item, token in rows:
        assert token == shop.token(SECRET, step, user, item, FAR, token.split(".")[1])
        cookie = as_user(quote(shop.signed_user(SECRET, user, FAR))) if user else {}
        assert ask(f"/{step}/{quote(item)}?st={token}", cookie) == "admitted"


@one_driver
def test_a_token_leads_to_the_next_step_once_and_outlasts_a_rotation(lab, backend, start_gateway,
                                                                     secret_file, ask):
    log = lab.directory / "verdicts.jsonl"
    gateway = start_gateway(
        [{"path": "/cart/{item}", "token": {"issue": {"step": "pay", "in": "header:St"}}},
         {"path": "/pay/{item}",
          "token": {"require": {"step": "pay", "in": "header:St", "once": True}}}],
        service={"user": "cookie:uid"}, secret_file=secret_file,
        control={"verdict_log": {"file": log}})

    def issued(secret):
        token = fetch(lab.client, "/cart/1", as_user("ann")).header("St")
        expiry, nonce, _ = token.split(".")
        assert token == shop.token(secret, "pay", "ann", "1", expiry, nonce)
        assert 60 < int(expiry) - time.time() <= 121
        return token

    def pay(token, user="ann", item=1):
        return ask(f"/pay/{item}", as_user(user) | {"St": token})

    def rotate(*secrets):
        secret_file.write_bytes(b"\r\n".join(secrets))
        gateway.cli("reload")

    first, second, third = (issued(SECRET) for _ in range(3))
    assert [pay(first, user="bob"), pay(first, item=2), pay(first), pay(first)] == [
        "bad_token", "bad_token", "admitted", "bad_token"]
    rotate(NEW_SECRET, SECRET)
    assert [pay(first), pay(second)] == ["bad_token", "admitted"]
    newest = issued(NEW_SECRET)
    rotate(NEW_SECRET)
    assert [pay(third), pay(newest)] == ["bad_token", "admitted"]
    assert_every_refusal_was_at_the_door(gateway)

    said = [gateway.cli(*command).stdout for command in [
        ("status", "--json"), ("explain", "/pay/1", "-b", "uid=ann", "-H", f"St: {third}")]]
    gateway.cli("soldout", 9)
    gateway.stop()
    saved = [path for path in (lab.directory / "state").rglob("*") if path.is_file()]
    assert saved
    for text in [*map(str.encode, [*said, gateway.log]), *map(Path.read_bytes, [log, *saved])]:
        assert SECRET not in text and NEW_SECRET not in text and third.encode() not in text


@one_driver
def test_a_captcha_is_demanded_only_under_load(lab, backend, start_gateway, secret_file, ask):
    demand = {"step": "captcha", "in": "query:st", "when": "busy"}
    pool = {"name": "shop", "servers": [f"{lab.backends[0]}:8080"], "max_in_flight": 4}
    start_gateway([BUY | {"token": {"require": demand}}], pools=[pool], secret_file=secret_file)
    released = threading.Event()
    backend.on("/slow", lambda _, connection: released.wait(30) and connection.send(response()))
    assert ask("/buy/1") == "admitted"
    with ThreadPoolExecutor() as clients:
        held = [clients.submit(ask, "/slow") for _ in range(3)]
        wait_until(lambda: backend.targets.count("/slow") == 3, "the pool to fill")
        verdicts = [ask("/buy/1"),
                    ask("/buy/1?st=" + shop.token(SECRET, "captcha", "", "1", FAR, "n"))]
        released.set()
    assert verdicts == ["bad_token", "admitted"]
    assert [each.result() for each in held] + [ask("/buy/1")] == ["admitted"] * 4


@one_driver
def test_a_draw_is_the_same_after_a_retry_and_a_restart(backend, start_gateway, secret_file, ask):
    gateway = start_gateway([BUY | {"lottery": {"admit": "25%"}}], service={"user": "cookie:uid"},
                            secret_file=secret_file)

    def draw(source):
        return [ask("/buy/1", as_user(user), source=source) for user in range(60)]

    first = draw("198.19.0.1")
    assert set(first) == {"admitted", "unlucky"} and 5 <= first.count("admitted") <= 25
    assert draw("198.19.0.2") == first
    assert_every_refusal_was_at_the_door(gateway)
    kill_and_await_successor(gateway, "dataplane")
    assert draw("198.19.0.3") == first


@one_driver
def test_a_window_admits_its_share_of_the_slot_s_stock(lab, backend, redis, start_gateway, ask):
    opening = datetime.now(SHANGHAI) - timedelta(hours=1)
    key = f"stock:1:{opening:%Y%m%d%H%M}"
    redis.call("SET", key, 4)
    gateway = start_gateway(
        [BUY | {"open": {"from": opening.isoformat()}, "stock": {"factor": 3, "window": "1h"}}],
        redis={"url": redis.url, "stock_key": "stock:{item}:{slot:%Y%m%d%H%M}"})
    wait_until(lambda: "4 in stock" in gateway.cli("explain", "/buy/1").stdout, "the stock")
    with ThreadPoolExecutor(8) as clients:
        verdicts = list(clients.map(ask, ["/buy/1"] * 40))
    assert (verdicts.count("admitted"), verdicts.count("busy")) == (12, 28)
    assert 3000 < int(fetch(lab.client, "/buy/1").header("Retry-After")) <= 3600
    redis.call("SET", key, 0)
    await_status(lab, 410)


@one_driver
@pytest.mark.parametrize("body", ["short", "x" * 3000], ids=["door", "connection"])
def test_the_fourth_refusal_bans_all_but_friends(lab, backend, start_gateway, body):
    bot, proxy, office = "198.19.0.7", "198.19.1.1", "198.19.2.1"
    gateway = start_gateway(
        service={"limits": [allowance("query:key", 1)], "trusted_proxies": [proxy],
                 "ban": {"per": "ip", "after": 4, "within": "1h", "for": "1h"}},
        blacklist={"action": "refuse"}, allowlist={"entries": [office]},
        responses={"rate_limited": {"body": body}})

    def statuses(source, count):
        return [fetch(lab.client, "/?key=1", source=source).status for _ in range(count)]

    assert statuses(bot, 4) == [200, 429, 429, 429]
    assert statuses(proxy, 6) + statuses(office, 6) == [429] * 12
    assert gateway.stats()["events"]["bans_decided"] == 0
    assert statuses(bot, 1) == [429]
    wait_until(lambda: gateway.report("blocked")["blocked"], "the ban")
    assert [each["address"] for each in gateway.report("blocked")["blocked"]] == [bot]
    wait_until(lambda: statuses(bot, 1) == [403], "the ban to hold")


def test_a_disguised_refusal_has_the_very_bytes_of_a_sell_out(lab, backend, start_gateway):
    listed = "198.19.0.7"
    gateway = start_gateway([BUY], blacklist={"entries": [listed], "action": "disguise"},
                            responses={"sold_out": {"status": 409, "body": "All gone"}})
    gateway.cli("soldout", 9)
    real, disguised = fetch(lab.client, "/buy/9"), fetch(lab.client, "/buy/1", source=listed)
    assert (disguised.head, disguised.body) == (real.head, b"All gone")
    assert fetch(lab.client, "/", source=listed).status == 403
    assert gateway.verdicts() == {"sold_out": 1, "blacklisted": 2}


@one_driver
def test_a_dry_run_admits_and_counts(backend, start_gateway, ask):
    gateway = start_gateway([BUY | {"require": "user"},
                             {"path": "/over", "open": {"until": "2020-01-01T00:00Z"}}],
                            service={"user": "cookie:uid", "dry_run": True})
    assert ask("/buy/1") == ask("/over") == "admitted"
    assert {name: count for name, count in gateway.stats()["dry_run"].items() if count} == {
        "login_required": 1, "not_open": 1}


def test_each_recipe_quotes_its_example():
    """test_config.py checks the examples themselves."""
    recipes = re.findall(r"\n\[\S+\]\(\.\./(config/\S+\.yaml)\):.*?```yaml\n(.*?)```",
                         (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    assert len(recipes) == 3
    for path, quoted in recipes:
        example = (ROOT / path).read_text()
        assert any(textwrap.indent(quoted, " " * depth) in example for depth in (4, 6))
