"""Other boxes' writes, a Redis that loses its data, and a master that moves."""

import re
import shlex
import socket
import time

import pytest
from operating import (ADMITTED, BLOCKED, SALE, SOLD_OUT, await_status, await_sync, await_warning,
                       buy, frozen)

from lab.addresses import BACKENDS, CLIENT, crowd
from lab.gateway import Gateway, program, shop_config
from lab.messages import Connection, fetch, request
from lab.process import wait_until
from lab.servers import Redis

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.driver("dpdk")]


@pytest.fixture
def gateway(start_gateway, redis):
    return start_gateway(**SALE, redis={"url": redis.url})


def control_plane_of(gateway):
    return gateway.status()["controlplane"]["pid"]


def blocked_by(gateway):
    return {row["address"] for row in gateway.report("blocked")["blocked"]}


def start_second_box(lab, redis):
    """It has no traffic, so a port that leads nowhere will do."""
    config = shop_config(lab, redis={"url": redis.url}, control={
        "socket": str(lab.directory / "second.sock"), "state_dir": str(lab.directory / "second")})
    config["ports"][0]["device"] = "net_memif0,role=server,socket=second"
    return Gateway(lab, config).start()


def forget_scans(redis):
    def is_quiet():
        redis.call("CONFIG", "RESETSTAT")
        time.sleep(0.2)
        return "scan" not in redis.call("INFO", "commandstats")

    wait_until(is_quiet, "scans to stop")


def test_another_box_s_ban_costs_no_scan_and_hides_no_plain_write(lab, gateway, redis):
    other = start_second_box(lab, redis)
    for box in gateway, other:
        wait_until(lambda: box.status()["redis"]["tracking"], "tracking")
    forget_scans(redis)
    with Connection.open(lab.client, source=crowd(1)) as connection:
        assert connection.ask(request("/buy/1")).status == ADMITTED
        other.cli("block", crowd(1), "--for", "1h")
        await_status(lab, BLOCKED, source=crowd(1))
        assert connection.ask(request("/buy/1")).status == BLOCKED
    other.cli("block", crowd(1), "--for", "1ms")
    other.cli("block", crowd(2))
    await_status(lab, BLOCKED, source=crowd(2))
    other.cli("unblock", crowd(2))
    await_status(lab, ADMITTED, source=crowd(2))
    assert blocked_by(gateway) == {crowd(1)}
    assert "scan" not in redis.call("INFO", "commandstats")

    # Redis reports both writes in one notice, and only one of them has a record.
    redis.call("EVAL", "redis.call('SADD', KEYS[1], ARGV[1], ARGV[2]) "
               "redis.call('XADD', KEYS[2], '*', 'command', 'SADD', 'member', ARGV[1], "
               "'until', 'inf', 'before', 0, 'after', 1)",
               2, "rushgate:blacklist", "rushgate:blacklist:changes", crowd(3), crowd(4))
    await_status(lab, BLOCKED, source=crowd(4))

    redis.call("EVAL", "for i = 1, 3000 do redis.call('XADD', KEYS[1], '*', 'junk', i) end",
               1, "rushgate:bans:changes")
    other.cli("block", crowd(5), "--for", "1h")
    await_status(lab, BLOCKED, source=crowd(5))
    assert 1000 <= int(redis.call("XLEN", "rushgate:bans:changes")) <= 1100

    redis.call("SET", "rushgate:bans:changes", "oops")
    await_warning(gateway, "rushgate:bans:changes in Redis is not a stream")
    other.cli("block", crowd(6), "--for", "1h")
    await_status(lab, BLOCKED, source=crowd(6))


def test_lost_data_is_written_back_but_a_deletion_holds(lab, gateway, redis):
    addresses = [crowd(number) for number in range(100, 1300)]
    redis.call("SADD", "rushgate:blacklist", *addresses)
    redis.call("ZADD", "rushgate:bans", 4_000_000_000, crowd(1))
    redis.call("SADD", "rushgate:soldout", "1")
    wait_until(lambda: len(blocked_by(gateway)) == 1201, "the lists")
    await_status(lab, SOLD_OUT)

    # The shop gets there first, and so does a box that knew nothing.
    with frozen(control_plane_of(gateway)):
        redis.stop()
        redis.start()
        redis.call("SADD", "rushgate:soldout", "2")
        redis.call("SADD", "rushgate:servers", re.search(r"run_id:(\w+)", redis.call("INFO"))[1])
    await_status(lab, SOLD_OUT, "2")
    await_sync(gateway)
    assert buy(lab) == SOLD_OUT and "come back without its data" in gateway.log
    assert set(redis.call("SMEMBERS", "rushgate:blacklist").split()) == set(addresses)
    assert redis.call("ZSCORE", "rushgate:bans", crowd(1)) == "4000000000"

    with frozen(control_plane_of(gateway)):
        redis.call("DEL", "rushgate:soldout")
        redis.call("SAVE")
        redis.stop()
        redis.start()
    await_status(lab, ADMITTED)
    await_sync(gateway)

    with frozen(control_plane_of(gateway)):
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        redis.call("FLUSHALL")
    wait_until(lambda: not blocked_by(gateway), "the flush to apply")
    wait_until(lambda: redis.call("KEYS", "*") == "rushgate:servers", "the server's record")
    assert gateway.log.count("come back without its data") == 1


def test_a_box_that_may_only_read_keeps_its_flags_until_the_key_is_back(lab, gateway, redis):
    redis.call("SADD", "rushgate:soldout", "1")
    await_status(lab, SOLD_OUT)
    with frozen(control_plane_of(gateway)):
        redis.stop()
        redis.start()
        redis.call("ACL", "SETUSER", "shop", "on", "nopass", "~*", "+@all")
        redis.call("ACL", "SETUSER", "default", "-@write")
    await_warning(gateway, "cannot restore rushgate:soldout")
    assert (buy(lab), gateway.status()["redis"]["in_sync"]) == (SOLD_OUT, False)
    redis.call("--user", "shop", "--pass", "any", "SADD", "rushgate:soldout", "2")
    await_status(lab, ADMITTED)
    await_sync(gateway)


def start_with_names(lab, hosts, url):
    """Any name that `hosts` lacks goes to a name server on the gateway host's loopback."""
    files = {"hosts": hosts, "nsswitch.conf": lab.write("nsswitch.conf", "hosts: files dns\n"),
             "resolv.conf": lab.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n")}
    gateway = Gateway(lab, shop_config(lab, **SALE, redis={"url": url}))
    script = [["mount", "--bind", str(path), f"/etc/{name}"] for name, path in files.items()]
    script.append(["exec", str(program()), "run", "-c", str(gateway.config_path)])
    gateway.process = lab.gateway.start("unshare", "--mount", "sh", "-ec",
                                        "\n".join(map(shlex.join, script)))
    lab.cleanup.callback(gateway.stop)
    gateway.wait_until_serving()
    return gateway


def test_a_demoted_master_is_left_for_where_its_name_now_leads(lab, redis):
    successor = Redis(lab, "--bind", "127.0.0.2", "--port", 6379, "--shutdown-timeout", 0,
                      port=6380).start()
    successor.call("SADD", "rushgate:soldout", "2")
    redis.call("SADD", "rushgate:soldout", "1")
    hosts = lab.write("hosts", "127.0.0.1 cache\n")
    gateway = start_with_names(lab, hosts, "redis://cache")
    await_status(lab, SOLD_OUT)

    redis.call("REPLICAOF", "127.0.0.2", 6379)
    await_warning(gateway, "it is a replica")
    assert (buy(lab), gateway.status()["redis"]["in_sync"]) == (SOLD_OUT, False)
    gateway.cli("soldout", "3")
    hosts.write_text("127.0.0.2 cache\n")
    await_sync(gateway)
    assert sorted(successor.call("SMEMBERS", "rushgate:soldout").split()) == ["1", "2", "3"]

    # With the name server silent, the CLI still answers and the last address still serves.
    with lab.gateway.open_socket(kind=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        name_server.settimeout(15)
        hosts.write_text("")
        successor.call("CLIENT", "KILL", "TYPE", "normal")
        assert b"cache" in name_server.recv(512)
        successor.call("SREM", "rushgate:soldout", "1")
        gateway.status()
        await_status(lab, ADMITTED)


def test_a_public_list_spares_backends_and_proxies(lab, start_gateway, redis):
    path = lab.write("level1.netset", "#\n# bogons\n#\n10.0.0.0/8\n198.18.0.0/15\n")
    lab.write("password", "\ufeffhunter 2\r\n")
    redis.call("ACL", "SETUSER", "gate", "on", ">hunter 2", "~rushgate:*", "&__redis__:invalidate",
               "+@connection", "+@set", "+@sortedset", "+@stream", "+eval", "+info", "+subscribe")
    gateway = start_gateway(
        blacklist={"files": [path]}, service={"trusted_proxies": [CLIENT]},
        redis={"url": f"unix://gate@{redis.socket}", "password_file": "password"})
    assert f"level1.netset:5: 198.18.0.0/15 overlaps the backend {BACKENDS[0]}" in gateway.log
    assert [fetch(lab.client, headers={"X-Forwarded-For": client}).status
            for client in ("2001:db8:f::1", "10.1.1.1")] == [ADMITTED, BLOCKED]

    gateway.cli("block", f"{CLIENT}/30")
    await_warning(gateway, f"{CLIENT}/30 overlaps the trusted proxy {CLIENT}")
    await_sync(gateway)
    assert redis.call("XLEN", "rushgate:blacklist:changes") == "1"
    assert redis.call("ACL", "LOG") == ""
    assert "hunter" not in gateway.log + gateway.cli("status").stdout
