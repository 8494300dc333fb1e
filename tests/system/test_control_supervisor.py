"""`rushgate run`: starting, stopping, and life without one of its processes."""

import os
import signal
import socket

import pytest
from operating import (ADMITTED, BLOCKED, SALE, SOLD_OUT, await_saved, await_status, await_sync,
                       buy, frozen, kill_and_await_successor)

from lab.addresses import crowd
from lab.gateway import Gateway, port_configs, program, shop_config
from lab.messages import Connection, request
from lab.process import is_running, wait_until

pytestmark = pytest.mark.usefixtures("backend")


def children_of(gateway):
    status = gateway.status()
    return [status["controlplane"]["pid"], status["dataplane"]["pid"]]


def sample(lab):
    return buy(lab, "1"), buy(lab, "2"), buy(lab, "2", source=crowd(1))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_everything_with_status_0(start_gateway, number):
    gateway = start_gateway()
    gateway.may_crash = True
    children = children_of(gateway)
    gateway.process.send_signal(number)
    assert gateway.process.wait() == 0
    assert not any(map(is_running, children)) and not gateway.socket.exists()
    assert "error" not in gateway.log


def test_sighup_reloads_and_ends_no_process(lab, start_gateway):
    gateway = start_gateway()
    children = children_of(gateway)
    os.killpg(gateway.process.pid, signal.SIGHUP)
    wait_until(lambda: "reloaded" in gateway.log, "a line in the log")
    assert buy(lab) == ADMITTED
    assert children_of(gateway) == children


def test_a_killed_gateway_leaves_no_children_and_its_socket_is_replaced(lab, start_gateway):
    gateway = start_gateway(**SALE)
    gateway.may_crash = True
    children = children_of(gateway)
    gateway.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, children)), "the children to end")
    assert gateway.socket.exists()
    start_gateway(**SALE)
    assert buy(lab) == ADMITTED


def test_a_second_gateway_leaves_the_first_its_socket(lab, start_gateway):
    gateway = start_gateway()
    children = children_of(gateway)
    second = lab.gateway.run(program(), "run", "-c", gateway.config_path, check=False)
    assert second.returncode == 1 and "another gateway is running" in second.stderr
    assert children_of(gateway) == children


def test_a_file_in_the_socket_s_place_is_kept(lab):
    gateway = Gateway(lab, shop_config(lab))
    gateway.socket.write_text("precious")
    assert gateway.start(wait=False).process.wait() == 1
    assert "is not a socket" in gateway.log and gateway.socket.read_text() == "precious"


def test_a_dataplane_that_cannot_start_ends_the_run_with_its_one_line(lab):
    [port] = port_configs(lab)
    port["device"] = port["device"].replace("eth0", "absent0")
    gateway = Gateway(lab, shop_config(lab, ports=[port])).start(wait=False)
    assert gateway.process.wait() == 1
    assert len(gateway.log.splitlines()) == 1 and "absent0" in gateway.log
    assert not gateway.socket.exists()


def test_without_redis_the_cli_s_changes_outlive_either_process(lab, start_gateway):
    gateway = start_gateway(**SALE)
    gateway.cli("soldout", "1")
    gateway.cli("soldout", "2")
    gateway.cli("restock", "2")
    gateway.cli("block", crowd(1), "--for", "1h")
    for part in ("dataplane", "controlplane", "controlplane", "dataplane"):
        kill_and_await_successor(gateway, part)
        assert sample(lab) == (SOLD_OUT, ADMITTED, BLOCKED)
    assert gateway.report("soldout")["sold_out"] == ["1"]


def test_the_dataplane_serves_on_without_the_control_plane_and_redis(lab, start_gateway, redis):
    """Promise 7."""
    redis.call("SADD", "rushgate:soldout", "1")
    redis.call("SADD", "rushgate:blacklist", crowd(1))
    gateway = start_gateway(**SALE, redis={"url": redis.url})
    control_plane, dataplane = children_of(gateway)
    connection = Connection.open(lab.client)
    assert connection.ask(request("/buy/2")).status == ADMITTED

    await_saved(lab, "sold_out", b"1")
    await_saved(lab, "blacklist", socket.inet_aton(crowd(1)) + bytes([32]))
    with frozen(control_plane, redis.process.pid):
        assert sample(lab) == (SOLD_OUT, ADMITTED, BLOCKED)

    redis.stop()
    kill_and_await_successor(gateway, "controlplane")
    # Once a ban has ended, the new control plane is past its wait for Redis.
    gateway.cli("block", crowd(9), "--for", "2500ms")
    await_status(lab, ADMITTED, "2", source=crowd(9))
    assert sample(lab) == (SOLD_OUT, ADMITTED, BLOCKED)
    assert connection.ask(request("/buy/1")).status == SOLD_OUT
    assert children_of(gateway)[1] == dataplane
    assert gateway.report("soldout") == {"sold_out": ["1"], "complete": False}

    redis.start().call("SADD", "rushgate:soldout", "2")
    await_sync(gateway)
    await_status(lab, SOLD_OUT, "2")
    assert (buy(lab, "1"), buy(lab, "1", source=crowd(1))) == (SOLD_OUT, BLOCKED)
