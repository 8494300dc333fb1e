"""The shop's stock, reservations, purchases and blocked users, from a real Redis to a verdict."""

import json
import shutil
import time
from datetime import datetime, timedelta, timezone

import pytest
from operating import await_sync, await_warning, frozen, kill_and_await_successor
from redis import Redis as Client
from redis_rights import documented_rights
from shop import allowance, as_user

from lab.addresses import crowd
from lab.gateway import Gateway, shop_config
from lab.messages import fetch
from lab.process import wait_until

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.driver("dpdk")]

SHOP = {
    "routes": [{"name": "buy", "path": "/buy/{item}"},
               {"name": "drop", "path": "/drop/{item}",
                "require": ["reservation", "purchase_limit"]}],
    "service": {"user": "cookie:uid"},
    "blacklist": {"action": "refuse"},
}


@pytest.fixture
def open_shop(start_gateway, redis):
    def start(changes=None, **keys):
        return start_gateway(**{**SHOP, **(changes or {})},
                             redis={"url": redis.url, "stock_key": "stock:{item}", **keys})
    return start


def verdict(lab, target, user="ann", source=None):
    reply = fetch(lab.client, target, as_user(user), source=source)
    return "admitted" if reply.status == 200 else json.loads(reply.body)["error"]


def await_verdict(lab, wanted, target, user="ann", source=None):
    """Gives up well before the periodic recheck could hide a missed notice from Redis."""
    wait_until(lambda: verdict(lab, target, user, source) == wanted, f"{wanted} for {target}",
               timeout_s=15)


def stock_of(gateway):
    return {row["key"]: row["units"] for row in gateway.report("stock")["stock"]}


def fill(redis, key, count):
    redis.call("EVAL", "for i = 1, ARGV[1] do redis.call('SADD', KEYS[1], 'user' .. i) end",
               1, key, count)


@pytest.mark.parametrize("refused", [[], ["-client"]], ids=["tracking", "polling"])
def test_counters_lists_and_sets_apply_by_tracking_or_by_polling(lab, open_shop, redis, refused):
    redis.call("ACL", "SETUSER", "gate", "on", ">word", *documented_rights(), *refused)
    redis.call("SET", "stock:1", 1)
    gateway = open_shop(url=f"unix://gate:word@{redis.socket}")
    wait_until(lambda: gateway.status()["redis"]["tracking"] == (not refused), "tracking")
    for command, item, wanted in [
            ("DECR stock:1", 1, "sold_out"), ("INCR stock:1", 1, "admitted"),
            ("DECRBY stock:1 5", 1, "sold_out"), ("SET stock:1 99999999999999", 1, "admitted"),
            ("DEL stock:1", 1, "sold_out"), ("RPUSH stock:1 unit", 1, "admitted"),
            ("LPOP stock:1", 1, "sold_out"), ("SET stock:1 7", 1, "admitted"),
            ("SET stock:2 0", 2, "sold_out")]:
        redis.call(*command.split())
        await_verdict(lab, wanted, f"/buy/{item}")
    assert verdict(lab, "/buy/3") == "admitted"
    assert stock_of(gateway) == {"stock:1": 7, "stock:2": 0}

    for command, wanted in [
            ("SADD rushgate:reserved:1 ann bob", "admitted"),
            ("SADD rushgate:bought:1 ann", "limit_reached"),
            ("SREM rushgate:bought:1 ann", "admitted"),
            ("SADD rushgate:blocked_users ann", "blacklisted"),
            ("DEL rushgate:blocked_users", "admitted"),
            ("SMOVE rushgate:reserved:1 rushgate:reserved:3 ann", "not_reserved")]:
        redis.call(*command.split())
        await_verdict(lab, wanted, "/drop/1")
    await_verdict(lab, "admitted", "/drop/3")
    assert (verdict(lab, "/drop/1", "bob"), verdict(lab, "/drop/3", "bob")) == (
        "admitted", "not_reserved")

    assert refused or redis.call("ACL", "LOG") == ""
    redis.call("FLUSHALL")
    wait_until(lambda: gateway.status()["lists"]["reserved"]["entries"] == 0, "the flush")
    await_sync(gateway)
    assert gateway.status()["warnings"] == []


def test_each_slot_has_its_own_stock(lab, open_shop, redis):
    zone = timezone(timedelta(hours=8))
    now = datetime.now(zone).replace(microsecond=0)
    first, second, end = now - timedelta(hours=1), now + timedelta(hours=1), now + timedelta(days=1)

    def route(name, *windows):
        return {"name": name, "path": f"/{name}/{{item}}",
                "open": [{"from": a.isoformat(), "until": b.isoformat()} for a, b in windows]}

    redis.call("SET", f"stock:1:{first:%Y%m%d-%H%M%S}", 0)
    redis.call("SET", f"stock:2:{first:%Y%m%d-%H%M%S}", 1)
    gateway = open_shop({"routes": [route("buy", (first, second), (second, end))]},
                        stock_key="stock:{item}:{slot:%Y%m%d-%H%M%S}", missing_stock="sold_out")
    assert [verdict(lab, f"/buy/{item}") for item in "123"] == ["sold_out", "admitted", "sold_out"]

    # The next slot is loaded while this one is sold out, and then opens.
    second = datetime.now(zone).replace(microsecond=0) + timedelta(seconds=2)
    redis.call("SET", f"stock:1:{second:%Y%m%d-%H%M%S}", 5)
    wait_until(lambda: len(stock_of(gateway)) == 3, "the next slot's stock")
    assert verdict(lab, "/buy/1") == "sold_out"
    gateway.config["services"][0]["routes"] = [route("buy", (first, second), (second, end))]
    gateway.config_path.write_text(json.dumps(gateway.config, default=str))
    gateway.cli("reload")
    await_verdict(lab, "admitted", "/buy/1")
    assert verdict(lab, "/buy/2") == "sold_out"


def test_a_long_set_is_whole_before_serving_and_holds_no_stock_up(lab, open_shop, redis, long_run):
    count = 1_000_000 if long_run else 50_000
    fill(redis, "rushgate:reserved:1", count)
    redis.call("SET", "stock:2", 1)
    gateway = open_shop()
    assert gateway.status()["lists"]["reserved"] == {"entries": count, "rejected": 0}
    assert [verdict(lab, "/drop/1", f"user{number}") for number in (1, count, count + 1)] == [
        "admitted", "admitted", "not_reserved"]

    with Client(unix_socket_path=str(redis.socket)).monitor() as monitor:
        commands = iter(lambda: monitor.next_command()["command"], None)
        redis.call("SREM", "rushgate:reserved:1", "user1")
        next(command for command in commands if command.startswith("SSCAN rushgate:reserved:1"))
        with frozen(gateway.status()["controlplane"]["pid"]):
            redis.call("DECR", "stock:2")
        next(command for command in commands if command.startswith("DECR"))
        before_the_stock = next(number for number, command in enumerate(commands)
                                if command == "GET stock:2")
    assert before_the_stock < 20
    await_verdict(lab, "sold_out", "/buy/2")
    await_verdict(lab, "not_reserved", "/drop/1", "user1")
    assert gateway.status()["lists"]["reserved"]["entries"] == count - 1

    # A set of a few pages is read in one command, until it outgrows that.
    fill(redis, "rushgate:reserved:3", 3000)
    wait_until(lambda: gateway.status()["lists"]["reserved"]["entries"] == count + 2999, "the set")
    for command, wanted in ("SADD", "admitted"), ("SREM", "not_reserved"):
        redis.call(command, "rushgate:reserved:3", "ann")
        await_verdict(lab, wanted, "/drop/3")
    assert "srandmember" in redis.call("INFO", "commandstats")
    fill(redis, "rushgate:reserved:3", 17_000)
    wait_until(lambda: gateway.status()["lists"]["reserved"]["entries"] == count + 16_999, "more")


def test_all_of_it_survives_restarts_without_redis(lab, open_shop, redis):
    long_user = "u" * 255
    redis.call("MSET", "stock:1", 3, "stock:2", 0)
    redis.call("SADD", "rushgate:reserved:1", "ann", "bob", long_user)
    redis.call("SADD", "rushgate:bought:1", "bob")
    gateway = open_shop()
    gateway.cli("block", "--user", "eve", "--for", "1h")
    await_sync(gateway)
    redis.call("SAVE")
    redis.stop()
    gateway.cli("block", "--user", "mal")
    gateway.stop()

    def assert_remembered():
        assert [verdict(lab, "/drop/1", user) for user in
                ("ann", long_user, "bob", "cy", "eve", "mal")] == [
            "admitted", "admitted", "limit_reached", "not_reserved", "blacklisted", "blacklisted"]
        assert verdict(lab, "/buy/2") == "sold_out"
        assert stock_of(gateway) == {"stock:1": 3, "stock:2": 0}

    gateway = open_shop()
    assert_remembered()
    for part in "controlplane", "dataplane":
        kill_and_await_successor(gateway, part)
        assert_remembered()

    with frozen(gateway.status()["controlplane"]["pid"]):
        redis.start()
        redis.call("DEL", "rushgate:bought:1")
    await_verdict(lab, "admitted", "/drop/1", "bob")
    await_sync(gateway)
    assert redis.call("SMEMBERS", "rushgate:blocked_users") == "mal"

    # What other keys held says nothing about these.
    gateway.stop()
    gateway = open_shop(stock_key="units:{item}")
    assert (verdict(lab, "/buy/2"), stock_of(gateway)) == ("admitted", {})


def test_lost_or_unreadable_keys_keep_what_they_held(lab, open_shop, redis):
    redis.call("SET", "stock:1", 3)
    redis.call("SADD", "rushgate:reserved:1", "ann")
    gateway = open_shop()
    redis.stop()
    await_sync(gateway, False)
    redis.start()
    await_warning(gateway, "Redis has lost stock:1")
    await_warning(gateway, "Redis has lost rushgate:reserved:1")
    assert verdict(lab, "/drop/1") == "admitted"

    redis.call("MSET", "stock:1", "3.5", "rushgate:reserved:1", "oops")
    await_warning(gateway, "stock:1 in Redis is not a whole number or a list")
    await_warning(gateway, "cannot read rushgate:reserved:1 in Redis: WRONGTYPE")
    assert (verdict(lab, "/drop/1"), gateway.status()["redis"]["in_sync"]) == ("admitted", False)

    redis.call("SET", "stock:1", 2)
    redis.call("DEL", "rushgate:reserved:1")
    await_verdict(lab, "not_reserved", "/drop/1")
    wait_until(lambda: gateway.status()["warnings"] == [], "the warnings to end")

    redis.call("SET", "stock:1", 0)
    assert "refused all the same" in wait_until(
        lambda: gateway.report("restock", "1")["notes"], "a note")[0]


def test_full_tables_are_counted_and_fill_up_once_there_is_room(lab, open_shop, redis):
    fill(redis, "rushgate:reserved:1", 16)
    redis.call("MSET", *(word for item in range(1, 17) for word in (f"stock:{item}", 1)))
    gateway = open_shop({"dataplane": {"tables": {"reservations": 16, "stock_keys": 16}}})
    redis.call("SADD", "rushgate:reserved:1", "ann")
    redis.call("SET", "stock:17", 0)
    await_warning(gateway, "raise dataplane.tables.reservations")
    await_warning(gateway, "raise dataplane.tables.stock_keys")
    assert (verdict(lab, "/drop/1"), verdict(lab, "/buy/17")) == ("not_reserved", "admitted")
    lists = gateway.status()["lists"]
    assert lists["reserved"]["rejected"] > 0 and lists["stock"]["rejected"] > 0
    redis.call("SET", "stock:16", 0)
    await_verdict(lab, "sold_out", "/buy/16")

    redis.call("SREM", "rushgate:reserved:1", "user1")
    redis.call("DEL", "stock:2")
    await_verdict(lab, "admitted", "/drop/1")
    await_verdict(lab, "sold_out", "/buy/2")
    redis.call("CLIENT", "KILL", "TYPE", "normal")  # brings the periodic recheck forward
    await_verdict(lab, "sold_out", "/buy/17")


def test_a_reload_reads_the_sets_of_a_new_rule_before_it_applies(lab, start_gateway, redis):
    redis.call("MSET", "rushgate:reserved:07", "oops")
    redis.call("SADD", "rushgate:reserved:8", "ann")
    route = {"name": "drop", "path": "/drop/{item}", "item_format": "integer"}
    gateway = start_gateway([route], service=SHOP["service"], redis={"url": redis.url})
    await_sync(gateway)
    assert "cmdstat_scan" not in redis.call("INFO", "commandstats")

    gateway.config["services"][0]["routes"] = [{**route, "require": "reservation"}]
    gateway.config_path.write_text(json.dumps(gateway.config, default=str))
    redis.call("ACL", "SETUSER", "default", "-scan")
    assert "cannot be read from Redis" in gateway.cli("reload", check=False).stderr
    assert verdict(lab, "/drop/8") == "admitted"
    redis.call("ACL", "SETUSER", "default", "+scan")
    await_sync(gateway)
    gateway.cli("reload")
    assert (verdict(lab, "/drop/+008"), verdict(lab, "/drop/7")) == ("admitted", "not_reserved")
    await_warning(gateway, "rushgate:reserved:07 in Redis is never looked up")


def test_a_narrow_acl_is_explained_and_does_not_hold_up_the_start(lab, open_shop, redis):
    redis.call("ACL", "SETUSER", "gate", "on", ">word", "~rushgate:*", "~stock:1", "+@all",
               "-client")
    redis.call("MSET", "stock:1", 0, "stock:2", 0)
    gateway = open_shop(url=f"unix://gate:word@{redis.socket}")
    assert (verdict(lab, "/buy/1"), verdict(lab, "/buy/2")) == ("sold_out", "admitted")
    await_warning(gateway, "cannot read stock:2 in Redis: NOPERM")

    redis.call("EVAL", "for i = 1, 60000 do redis.call('SET', 'session:' .. i, 1) end", 0)
    await_warning(gateway, "allow CLIENT TRACKING")


def test_a_new_box_knows_of_a_list_that_emptied_before_it_came(lab, open_shop, redis):
    redis.call("RPUSH", "stock:1", "unit")
    redis.call("ZADD", "rushgate:stock_lists", int(time.time()) - 8 * 86400, "stock:2")
    gateway = open_shop()
    wait_until(lambda: redis.call("ZRANGE", "rushgate:stock_lists", 0, -1) == "stock:1", "a note")
    gateway.stop()
    shutil.rmtree(lab.directory / "state")
    redis.call("LPOP", "stock:1")
    open_shop()
    assert (verdict(lab, "/buy/1"), verdict(lab, "/buy/2")) == ("sold_out", "admitted")


def test_the_cli_blocks_users(lab, open_shop, redis):
    gateway = open_shop()
    assert gateway.cli("block", "--user", "ann").stdout == "user ann is blocked\n"
    gateway.cli("block", "--user=a b%s\x1b", "--for", "1h")
    gateway.cli("block", crowd(1))
    assert (verdict(lab, "/buy/1"), verdict(lab, "/buy/1", "bob")) == ("blacklisted", "admitted")
    report = gateway.report("blocked")
    assert report["blocked"] == [{"address": crowd(1), "sources": ["set"], "until": None}]
    assert [(row["user"], row["sources"]) for row in report["users"]] == [
        ("ann", ["set"]), ("a b%s\x1b", ["ban"])]
    assert "user a b%s\\x1b" in gateway.cli("blocked").stdout
    await_sync(gateway)
    assert redis.call("SMEMBERS", "rushgate:blocked_users") == "ann"
    assert float(redis.call("ZSCORE", "rushgate:user_bans", "a b%s\x1b")) == pytest.approx(
        time.time() + 3600, abs=120)

    gateway.cli("unblock", "--user", "ann")
    assert verdict(lab, "/buy/1") == "admitted"
    gateway.cli("block", "--user", "ann", "--for", "200ms")
    await_verdict(lab, "admitted", "/buy/1")
    for misuse in ["--user", ""], ["--user", "u" * 256], [crowd(1), "--user", "ann"], []:
        assert gateway.cli("block", *misuse, check=False).returncode == 2
    assert gateway.cli("block", check=False).stderr.count("rushgate block ") == 2


@pytest.mark.parametrize("per, key, member", [("ip", "bans", crowd(1)),
                                              ("user", "user_bans", "ann")])
def test_an_automatic_ban_reaches_redis_and_other_boxes(lab, open_shop, redis, per, key, member):
    service = {"user": "cookie:uid", "limits": [allowance(per, 1)],
               "ban": {"per": per, "after": 3, "within": "1h", "for": "10min"}}
    gateway = open_shop({"service": service, "control": {"metrics": "127.0.0.1:9470"}})
    config = shop_config(lab, redis={"url": redis.url}, control={
        "socket": str(lab.directory / "second.sock"), "state_dir": str(lab.directory / "second")})
    config["ports"][0]["device"] = "net_memif0,role=server,socket=second"
    other = Gateway(lab, config).start()

    await_verdict(lab, "blacklisted", "/buy/1", source=crowd(1))
    assert verdict(lab, "/buy/1", "bob", crowd(2)) == "admitted"
    rows, field = ("blocked", "address") if per == "ip" else ("users", "user")
    [row] = wait_until(lambda: other.report("blocked")[rows], "the other box")
    assert row[field] == member
    assert float(redis.call("ZSCORE", f"rushgate:{key}", member)) == pytest.approx(
        time.time() + 600, abs=120)
    assert gateway.status()["bans"] == {"addresses": per == "ip", "users": per == "user",
                                        "dropped": 0}
    metrics = fetch(lab.gateway, "/metrics", address="127.0.0.1", port=9470).body.decode()
    assert f'rushgate_bans_total{{of="{"address" if per == "ip" else "user"}"}} 1' in metrics
