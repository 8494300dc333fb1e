"""Real sentinels and a real cluster, through failovers and the move of a slot."""

import signal

import pytest
from operating import (ADMITTED, BLOCKED, SOLD_OUT, await_status, await_sync, await_warning, buy,
                       frozen)
from redis_rights import documented_rights
from shop import as_user

from lab.addresses import crowd
from lab.messages import fetch
from lab.process import wait_until
from lab.servers import Cluster, Sentinel, start_replica

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.driver("dpdk")]


@pytest.fixture
def follow(start_gateway):
    def start(url, **keys):
        return start_gateway(
            [{"name": "buy", "path": "/buy/{item}"},
             {"name": "drop", "path": "/drop/{item}", "require": "reservation"}],
            service={"user": "cookie:uid"}, blacklist={"action": "refuse"},
            redis={"url": url, "stock_key": "stock:{item}", **keys})
    return start


def has_reserved(lab, user, item="5"):
    return fetch(lab.client, f"/drop/{item}", as_user(user)).status == ADMITTED


def await_masters(gateway, *masters):
    wanted = {(master.port, True) for master in masters}
    wait_until(lambda: {(master["port"], master["connected"]) for master in
                        gateway.status()["redis"]["masters"]} == wanted, f"masters {wanted}")
    await_sync(gateway)


def fail_over(sentinel):
    wait_until(lambda: sentinel.lab.gateway.run(
        "redis-cli", "-p", sentinel.port, "SENTINEL", "FAILOVER", "shop").stdout.strip() == "OK",
        "a failover to start")


def test_the_sentinel_that_knows_of_a_failover_is_believed(lab, follow, redis):
    replica = start_replica(redis, 6380)
    for server in redis, replica:  # sentinels meet on their channels
        server.call("ACL", "SETUSER", "deaf", "on", ">word", "+ping", "+info")
    stale = Sentinel(redis, "sentinel auth-user shop deaf", "sentinel auth-pass shop word",
                     port=26380).start()
    sentinel = Sentinel(redis).start()
    redis.call("SADD", "rushgate:soldout", "1", "2")
    redis.call("SET", "stock:3", 1)
    redis.call("SADD", "rushgate:reserved:5", "ann")
    gateway = follow("redis+sentinel://127.0.0.1:1,127.0.0.1:26380,localhost/shop")
    await_masters(gateway, redis)
    assert (buy(lab), has_reserved(lab, "ann")) == (SOLD_OUT, True)

    # One sentinel hears nothing of this, and the old master stays one, with its sockets open.
    wait_until(lambda: replica.call("EXISTS", "rushgate:servers") == "1", "the copy")
    fail_over(sentinel)
    await_masters(gateway, replica)
    assert stale.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "shop").split()[1] == str(redis.port)

    replica.call("SREM", "rushgate:soldout", "1")
    replica.call("DECR", "stock:3")
    await_status(lab, ADMITTED, "1")
    await_status(lab, SOLD_OUT, "3")
    assert gateway.report("soldout", "4")["in_redis"]
    assert sorted(replica.call("SMEMBERS", "rushgate:soldout").split()) == ["2", "4"]
    assert has_reserved(lab, "ann") and "lost" not in gateway.log
    assert "without its data" not in gateway.log

    # The stale one alone is left. It knows of no failover, so the master stays.
    sentinel.stop()
    replica.call("INCR", "stock:3")
    await_status(lab, ADMITTED, "3")
    stale.stop()
    await_warning(gateway, "no sentinel names the Redis master")
    await_masters(gateway, replica)


def test_a_master_that_dies_under_a_sentinel_loses_no_change(lab, follow, redis):
    replica = start_replica(redis, 6380)
    sentinel = Sentinel(redis, "sentinel down-after-milliseconds shop 1100",
                        "requirepass watch").start()
    lab.write("sentinel-password", "watch\r\n")
    redis.call("SET", "stock:1", 0)
    gateway = follow(sentinel.url, sentinel_password_file="sentinel-password")
    await_masters(gateway, redis)
    wait_until(lambda: "127.0.0.1:6380" in sentinel.call(
        "--no-auth-warning", "-a", "watch", "SENTINEL", "REPLICAS", "shop"), "the replica")

    redis.process.send_signal(signal.SIGKILL)
    gateway.cli("block", crowd(1))
    assert buy(lab) == SOLD_OUT
    await_masters(gateway, replica)
    assert replica.call("SMEMBERS", "rushgate:blacklist") == crowd(1)
    assert buy(lab) == SOLD_OUT and "watch" not in gateway.log


def test_a_url_of_the_wrong_kind_is_explained(follow, redis, long_run):
    sentinel = Sentinel(redis).start()
    mistakes = [(f"redis://127.0.0.1:{sentinel.port}", "it is a sentinel"),
                (f"{sentinel.url}s", "it knows no master of that name"),
                (f"redis+cluster://127.0.0.1:{redis.port}", "cluster support disabled")]
    for url, warning in mistakes if long_run else mistakes[:1]:
        gateway = follow(url)
        await_warning(gateway, warning)
        gateway.stop()


def test_a_cluster_is_followed_while_slots_move(lab, follow):
    cluster = Cluster(lab, spares=1).start()
    items = [str(item) for item in range(10, 40)]
    assert len({cluster.first_owner_of(f"stock:{item}") for item in items}) == 3
    for item in items:
        cluster.call("SET", f"stock:{item}", int(item) % 2)
    cluster.call("SADD", "rushgate:reserved:5", "ann", "bob")
    cluster.call("SADD", "rushgate:soldout", "1", "2")
    for node in cluster.nodes:
        node.call("ACL", "SETUSER", "gate", "on", ">word", *documented_rights())
    gateway = follow(f"redis://gate:word@127.0.0.1:{cluster.nodes[1].port}")
    assert [buy(lab, item) for item in items] == [SOLD_OUT, ADMITTED] * 15
    assert (gateway.status()["redis"]["topology"], buy(lab)) == ("cluster", SOLD_OUT)
    gateway.cli("soldout", "3")
    gateway.cli("block", crowd(1), "--for", "1h")
    assert cluster.call("XLEN", "rushgate:bans:changes{rushgate:bans}") == "1"

    # Each key leaves for a node that has had no slot, and changes there before its slot follows.
    [target] = cluster.spares
    keys = ["rushgate:soldout", "stock:11", "rushgate:reserved:5", "rushgate:blacklist"]
    moves = [(cluster.slot_of(key), cluster.first_owner_of(key), target) for key in keys]
    for key, move in zip(keys, moves):
        cluster.begin_move(*move)
        cluster.move_keys(*move[1:], key)
    cluster.call("SREM", "rushgate:soldout", "1")
    cluster.call("DECR", "stock:11")
    cluster.call("SREM", "rushgate:reserved:5", "bob")
    cluster.call("SADD", "rushgate:blacklist", crowd(2))
    await_status(lab, ADMITTED, "1")
    await_status(lab, SOLD_OUT, "11")
    await_status(lab, BLOCKED, source=crowd(2))
    wait_until(lambda: not has_reserved(lab, "bob"), "the reservation to end")
    assert (buy(lab, "2"), has_reserved(lab, "ann")) == (SOLD_OUT, True)
    gateway.cli("restock", "3")
    await_sync(gateway)

    for move in moves:
        cluster.end_move(*move)
    target.call("INCR", "stock:11")
    target.call("SADD", "rushgate:soldout", "4")
    await_status(lab, ADMITTED, "11")
    await_status(lab, SOLD_OUT, "4")
    await_masters(gateway, *cluster.nodes)
    assert sorted(target.call("SMEMBERS", "rushgate:soldout").split()) == ["2", "4"]
    assert gateway.status()["warnings"] == []
    assert [node.call("ACL", "LOG") for node in cluster.nodes] == [""] * 4
    assert "lost" not in gateway.log and "without its data" not in gateway.log

    # A master that is down does not keep a box from starting.
    gateway.stop()
    cluster.nodes[0].stop()
    follow(cluster.url)
    assert buy(lab, "10") == SOLD_OUT


def test_a_cluster_is_followed_through_failovers(lab, follow):
    cluster = Cluster(lab, spares=1).start()
    master, [replica] = cluster.first_owner_of("rushgate:soldout"), cluster.spares
    others = [node for node in cluster.masters if node != master]
    item = next(str(item) for item in range(10, 99)
                if cluster.first_owner_of(f"stock:{item}") == master)
    cluster.replicate(replica, master)
    master.call("SADD", "rushgate:soldout", "1")
    master.call("SET", f"stock:{item}", 1)
    gateway = follow(f"redis+cluster://127.0.0.1:1,127.0.0.1:{replica.port}")
    await_masters(gateway, *cluster.masters)

    # The old master stays up as a replica, with its sockets open.
    for node in others:
        wait_until(lambda: " slave " in node.call("CLUSTER", "NODES"), "word of the replica")
    replica.call("CLUSTER", "FAILOVER")
    await_masters(gateway, replica, *others)
    assert (buy(lab), buy(lab, item)) == (SOLD_OUT, ADMITTED)
    replica.call("DECR", f"stock:{item}")
    await_status(lab, SOLD_OUT, item)

    # Now the new one, which is also the only node in the URL, falls silent.
    wait_until(lambda: master.call("INFO", "replication").count("link_status:up"), "the copy")
    with frozen(replica.process.pid):
        gateway.cli("soldout", "2")
        assert (buy(lab), buy(lab, item)) == (SOLD_OUT, SOLD_OUT)
        await_masters(gateway, *cluster.masters)
        assert sorted(master.call("SMEMBERS", "rushgate:soldout").split()) == ["1", "2"]
        master.call("INCR", f"stock:{item}")
        await_status(lab, ADMITTED, item)
    assert "lost" not in gateway.log and "without its data" not in gateway.log
