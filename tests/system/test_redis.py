"""The lists follow a real Redis, and Redis gets the CLI's changes."""

import time

import pytest
from operating import (ADMITTED, BLOCKED, SALE, SOLD_OUT, await_status, await_sync, await_warning,
                       buy, frozen, kill_and_await_successor)
from redis import Redis as Client

from lab.addresses import crowd
from lab.process import wait_until
from lab.servers import Redis

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def gateway(start_gateway, redis):
    return start_gateway(**SALE, redis={"url": redis.url})


def client_of(redis):
    return Client(unix_socket_path=str(redis.socket))


def fill(redis, key, count):
    """With addresses that no test sends from."""
    redis.call("EVAL", "for i = 1, ARGV[1] do redis.call('SADD', KEYS[1], string.format("
               "'2001:db8:f::%x:%x', 1 + i / 65536, i % 65536)) end", 1, key, count)


@pytest.mark.parametrize("refused", [None, "-client", "resetchannels"])
def test_plain_commands_apply_by_tracking_or_by_polling(lab, start_gateway, redis, refused):
    if refused:
        redis.call("ACL", "SETUSER", "default", refused)
    gateway = start_gateway(**SALE, redis={"url": redis.url})
    wait_until(lambda: gateway.status()["redis"]["tracking"] == (not refused), "tracking")
    for undo in (["SREM", "rushgate:soldout", "1"], ["DEL", "rushgate:soldout"], ["FLUSHALL"],
                 ["PEXPIRE", "rushgate:soldout", "1"]):
        redis.call("SADD", "rushgate:soldout", "1", "other")
        await_status(lab, SOLD_OUT)
        redis.call(*undo)
        await_status(lab, ADMITTED)
    assert gateway.status()["redis"]["in_sync"]


def test_a_tracked_redis_is_left_alone_while_nothing_changes(gateway, redis):
    def scans_in_a_while():
        redis.call("CONFIG", "RESETSTAT")
        time.sleep(0.3)
        return "scan" in redis.call("INFO", "commandstats")

    wait_until(lambda: not scans_in_a_while(), "scans to stop")


def test_the_blacklist_the_allowlist_and_bans_follow_their_keys(lab, gateway, redis):
    redis.call("SADD", "rushgate:blacklist", "198.19.1.0/24")
    await_status(lab, BLOCKED, source="198.19.1.1")
    redis.call("SADD", "rushgate:allowlist", "198.19.1.1")
    await_status(lab, ADMITTED, source="198.19.1.1")

    redis.call("ZADD", "rushgate:bans", 1, crowd(1), "inf", crowd(2))
    await_status(lab, BLOCKED, source=crowd(2))
    assert buy(lab, source=crowd(1)) == ADMITTED
    redis.call("ZADD", "rushgate:bans", str(time.time() + 0.5), crowd(2))
    await_status(lab, ADMITTED, source=crowd(2))


def test_serving_starts_only_with_all_of_a_long_list(start_gateway, redis):
    fill(redis, "rushgate:blacklist", 45_000)
    status = start_gateway(redis={"url": redis.url}).status()
    assert status["lists"]["blacklist"] == {"entries": 45_000, "rejected": 0}


def test_a_flag_does_not_wait_for_a_long_list_s_scan(lab, gateway, redis):
    fill(redis, "staged", 200_000)
    with client_of(redis).monitor() as monitor:
        redis.call("RENAME", "staged", "rushgate:blacklist")
        while "SSCAN rushgate:blacklist" not in monitor.next_command()["command"]:
            pass
        with frozen(gateway.status()["controlplane"]["pid"]):
            redis.call("SADD", "rushgate:soldout", "1")
        commands = iter(lambda: monitor.next_command()["command"], None)
        next(command for command in commands if command.startswith("SADD"))
        pages_before_the_flag = next(number for number, command in enumerate(commands)
                                     if command.startswith("SSCAN rushgate:soldout"))
    assert pages_before_the_flag < 10
    await_status(lab, SOLD_OUT)


@pytest.mark.driver("dpdk")
def test_many_flags_are_read_in_one_command_until_they_outgrow_it(lab, start_gateway, redis):
    def await_flags(count):
        wait_until(lambda: gateway.status()["lists"]["sold_out"]["entries"] == count, "the flags")

    fill(redis, "rushgate:soldout", 2000)
    gateway = start_gateway(**SALE, redis={"url": redis.url})
    for command, count in ("SADD", 2001), ("SREM", 2000):
        redis.call(command, "rushgate:soldout", "1")
        await_flags(count)
    assert "srandmember" in redis.call("INFO", "commandstats")
    fill(redis, "rushgate:soldout", 17_000)
    await_flags(17_000)


def test_the_cli_writes_to_redis_and_redis_can_undo_it(lab, gateway, redis):
    gateway.cli("soldout", "a b%s")
    gateway.cli("block", "198.19.1.9/24")
    gateway.cli("block", crowd(1), "--for", "10m")
    await_sync(gateway)
    assert redis.call("SMEMBERS", "rushgate:soldout") == "a b%s"
    assert redis.call("SMEMBERS", "rushgate:blacklist") == "198.19.1.0/24"
    assert float(redis.call("ZSCORE", "rushgate:bans", crowd(1))) == pytest.approx(
        time.time() + 600, abs=120)

    redis.call("DEL", "rushgate:blacklist")
    await_status(lab, ADMITTED, source="198.19.1.1")
    gateway.cli("restock", "a b%s")
    gateway.cli("unblock", crowd(1))
    await_sync(gateway)
    assert redis.call("EXISTS", "rushgate:soldout", "rushgate:bans") == "0"


def test_unblock_removes_every_spelling(lab, gateway, redis):
    redis.call("SADD", "rushgate:blacklist", "198.19.1.1/32", " 198.19.1.1\r", "::ffff:c613:101",
               "198.19.1.2/32")
    await_status(lab, BLOCKED, source="198.19.1.1")
    gateway.cli("unblock", "198.19.1.1")
    await_sync(gateway)
    assert redis.call("SMEMBERS", "rushgate:blacklist") == "198.19.1.2/32"


def test_changes_made_while_redis_is_down_reach_it_later(lab, start_gateway, redis):
    redis.call("SADD", "rushgate:soldout", "2", "3")
    redis.call("SAVE")
    redis.stop()
    gateway = start_gateway(**SALE, redis={"url": redis.url})
    await_warning(gateway, "no connection to Redis")
    assert gateway.report("soldout", "1")["in_redis"] is False
    gateway.cli("restock", "2")
    kill_and_await_successor(gateway, "controlplane")

    redis.start()
    await_sync(gateway)
    assert sorted(redis.call("SMEMBERS", "rushgate:soldout").split()) == ["1", "3"]
    assert [buy(lab, item) for item in "123"] == [SOLD_OUT, ADMITTED, SOLD_OUT]
    assert gateway.status()["warnings"] == []


def test_a_new_control_plane_does_not_repeat_a_written_change(lab, gateway, redis):
    gateway.cli("soldout", "1")
    await_sync(gateway)
    redis.call("DEL", "rushgate:soldout")
    await_status(lab, ADMITTED)
    kill_and_await_successor(gateway, "controlplane")
    await_sync(gateway)
    assert (buy(lab), redis.call("SCARD", "rushgate:soldout")) == (ADMITTED, "0")


def test_a_write_that_redis_refuses_holds_here_and_is_retried(lab, gateway, redis):
    redis.call("ACL", "SETUSER", "default", "-sadd")
    gateway.cli("soldout", "1")
    await_warning(gateway, "cannot write rushgate:soldout")
    redis.call("FLUSHALL")
    redis.call("ZADD", "rushgate:bans", "inf", crowd(1))
    await_status(lab, BLOCKED, source=crowd(1))
    assert buy(lab) == SOLD_OUT
    redis.call("ACL", "SETUSER", "default", "+sadd")
    await_sync(gateway)
    assert redis.call("SMEMBERS", "rushgate:soldout") == "1"


def test_a_key_of_the_wrong_type_is_not_an_empty_set(lab, gateway, redis):
    redis.call("SADD", "rushgate:soldout", "1")
    await_status(lab, SOLD_OUT)
    redis.call("SET", "rushgate:soldout", "oops")
    await_warning(gateway, "WRONGTYPE")
    assert (buy(lab), gateway.status()["redis"]["in_sync"]) == (SOLD_OUT, False)
    assert gateway.log.count("WRONGTYPE") == 1
    redis.call("DEL", "rushgate:soldout")
    await_status(lab, ADMITTED)


def test_a_redis_that_is_loading_is_not_an_empty_set(lab, gateway, redis):
    redis.call("SADD", "rushgate:soldout", "1")
    redis.call("EVAL", "for i = 1, 1000 do redis.call('SET', i, string.rep('x', 1024)) end", 0)
    redis.call("CONFIG", "SET", "rdbcompression", "no")
    redis.call("SAVE")
    await_status(lab, SOLD_OUT)
    redis.stop()
    Redis(lab, "--key-load-delay", 30_000, "--loading-process-events-interval-bytes", 1024).start()
    await_warning(gateway, "LOADING")
    assert buy(lab) == SOLD_OUT


def test_bad_members_are_skipped_and_reported_as_text(lab, gateway, redis):
    client_of(redis).sadd("rushgate:blacklist", b"\x1b[2J\xff\0", crowd(1))
    client_of(redis).sadd("rushgate:soldout", "x" * 256, "", b"a\0b")
    await_status(lab, BLOCKED, source=crowd(1))
    await_warning(gateway, 'rushgate:blacklist: skipped 1, such as "\\x1b[2J\\xff\\x00"')
    await_warning(gateway, "rushgate:soldout: skipped 2")
    assert gateway.report("soldout")["sold_out"] == ["a\0b"]
    assert "\x1b" not in gateway.log


def test_entries_that_found_the_table_full_enter_when_it_has_room(lab, start_gateway, redis):
    redis.call("SADD", "rushgate:soldout", *range(100, 116))
    gateway = start_gateway(**SALE, redis={"url": redis.url},
                            dataplane={"tables": {"sold_out_items": 16}})
    redis.call("SADD", "rushgate:soldout", "1")
    await_warning(gateway, "the sold_out table is full")
    redis.call("SREM", "rushgate:soldout", "100")
    await_status(lab, SOLD_OUT)


def test_a_silent_redis_is_noticed_and_reconciled(lab, gateway, redis):
    redis.call("SADD", "rushgate:soldout", "1")
    await_status(lab, SOLD_OUT)
    lab.gateway.run("nft", "--file", "-", stdin="""table inet silence {
        chain input { type filter hook input priority 0; tcp sport 6379 drop; }
    }""")
    redis.call("SREM", "rushgate:soldout", "1")
    redis.call("SADD", "rushgate:soldout", "2")
    await_sync(gateway, False)
    assert (buy(lab, "1"), buy(lab, "2")) == (SOLD_OUT, ADMITTED)
    lab.gateway.run("nft", "delete", "table", "inet", "silence")
    await_sync(gateway)
    assert (buy(lab, "1"), buy(lab, "2")) == (ADMITTED, SOLD_OUT)


def test_a_password_is_used_and_never_shown(lab, start_gateway, redis):
    redis.call("-n", 3, "SADD", "sale/soldout", "1")
    gateway = start_gateway(**SALE, redis={"url": f"unix://gate:hunter%402@{redis.socket}?db=3",
                                           "prefix": "sale/"})
    await_warning(gateway, "refuses the login")
    assert "hunter" not in gateway.log + gateway.cli("status").stdout
    redis.call("ACL", "SETUSER", "gate", "on", ">hunter@2", "~sale/*", "&__redis__:invalidate",
               "+@connection", "+@set", "+@sortedset", "+subscribe")
    await_status(lab, SOLD_OUT)
    wait_until(lambda: gateway.status()["redis"]["tracking"], "tracking")
