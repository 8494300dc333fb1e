"""Saved state across cold starts and bad disks, and a control plane without privileges."""

import grp
import os
import pwd
import signal
import stat
import time
from pathlib import Path

import pytest
from operating import (ADMITTED, BLOCKED, SALE, SOLD_OUT, await_saved, await_status, await_sync,
                       await_warning, buy, kill_and_await_successor)

from lab.addresses import crowd
from lab.gateway import Gateway, program, shop_config
from lab.process import is_running, run, wait_until

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.driver("dpdk")]


def kill_everything(gateway):
    gateway.may_crash = True
    status = gateway.status()
    gateway.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(is_running(status[part]["pid"])
                               for part in ("controlplane", "dataplane")), "the children to end")


def test_a_cold_start_without_redis_has_its_lists_and_owes_it_the_cli_s_changes(
        lab, start_gateway, redis):
    config = {**SALE, "redis": {"url": redis.url}}
    redis.call("SADD", "rushgate:soldout", "first-item", "restocked")
    redis.call("SADD", "rushgate:blacklist", crowd(1))
    gateway = start_gateway(**config)
    await_sync(gateway)
    await_saved(lab, "sold_out", b"first-item")

    redis.stop()
    await_sync(gateway, False)
    for command in (["restock", "restocked"], ["unblock", crowd(2)], ["block", crowd(2)],
                    ["block", crowd(3), "--for", "1h"]):
        assert "not saved" not in gateway.cli(*command).stdout
    owed = gateway.status()["redis"]["pending_writes"]
    kill_everything(gateway)

    gateway = start_gateway(**config)
    assert (buy(lab, "first-item"), buy(lab, "restocked")) == (SOLD_OUT, ADMITTED)
    assert [buy(lab, source=crowd(n)) for n in (1, 2, 3, 4)] == [BLOCKED] * 3 + [ADMITTED]
    assert gateway.status()["redis"]["pending_writes"] == owed

    redis.start()
    await_sync(gateway)
    assert redis.call("SISMEMBER", "rushgate:blacklist", crowd(2)) == "1"
    assert float(redis.call("ZSCORE", "rushgate:bans", crowd(3))) > 0
    assert redis.call("SISMEMBER", "rushgate:soldout", "restocked") == "0"

    # Stopped, so the last save is whole: Redis is the truth again at the next start.
    redis.call("SADD", "rushgate:soldout", "last-item")
    await_status(lab, SOLD_OUT, "last-item")
    gateway.stop()
    await_saved(lab, "sold_out", b"last-item")
    redis.call("FLUSHALL")
    start_gateway(**config)
    assert (buy(lab, "last-item"), buy(lab, source=crowd(2))) == (ADMITTED, ADMITTED)


def test_a_box_that_was_away_gives_redis_its_own_changes_and_nothing_stale(
        lab, start_gateway, redis):
    def flags_after_a_start():
        gateway = start_gateway(**SALE, redis={"url": redis.url})
        await_sync(gateway)
        flags = sorted(gateway.report("soldout")["sold_out"])
        gateway.stop()
        assert flags == sorted(redis.call("SMEMBERS", "rushgate:soldout").split())
        return flags

    redis.call("SADD", "rushgate:soldout", "kept", "restocked-here", "restocked-there")
    flags_after_a_start()
    for command in ["restock", "restocked-here"], ["soldout", "flagged-here"]:
        without_redis = start_gateway(**SALE)
        assert without_redis.report(*command)["notes"] == []
        without_redis.stop()
    redis.call("SREM", "rushgate:soldout", "restocked-there")
    assert flags_after_a_start() == ["flagged-here", "kept"]

    # The next sale's Redis, which other boxes have long followed.
    redis.stop()
    redis.start().call("SADD", "rushgate:servers", "established")
    redis.call("SADD", "rushgate:soldout", "new")
    assert flags_after_a_start() == ["new"]


def test_a_full_or_read_only_disk_is_reported_and_serving_goes_on(lab):
    """The disk is a small tmpfs that only this gateway sees."""
    state = lab.directory / "state"
    state.mkdir()
    gateway = Gateway(lab, shop_config(lab, **SALE))
    gateway.process = lab.gateway.start(
        "unshare", "--mount", "sh", "-ec",
        'mount -t tmpfs -o size=64k state "$1"; echo junk >"$1/blacklist.state";'
        'exec "$0" run -c "$2"', program(), state, gateway.config_path)
    lab.cleanup.callback(gateway.stop)
    gateway.wait_until_serving()
    await_warning(gateway, "set aside as blacklist.state.damaged-1")

    def on_the_disk(script):
        run("nsenter", "--mount", "--target", gateway.process.pid, "sh", "-ec", script, state)

    on_the_disk('head -c 64k /dev/zero >"$0/filler" || true')
    assert "not saved" in gateway.cli("soldout", "1").stdout
    await_warning(gateway, "No space left on device")
    assert (buy(lab, "1"), buy(lab, "2")) == (SOLD_OUT, ADMITTED)

    on_the_disk('mount -o remount,ro "$0"')
    await_warning(gateway, "Read-only file system")
    on_the_disk('mount -o remount,rw "$0"; rm "$0/filler"')
    wait_until(lambda: "is saved again" in gateway.log, "a save")
    kill_and_await_successor(gateway, "controlplane")
    assert gateway.report("soldout")["sold_out"] == ["1"]


def test_the_control_plane_runs_unprivileged_and_the_socket_is_its_group_s(lab, start_gateway):
    nobody, group = pwd.getpwnam("nobody"), grp.getgrnam("daemon").gr_gid
    as_root = start_gateway(**SALE)
    as_root.cli("soldout", "1")
    as_root.stop()

    path = lab.directory / "run" / "control.sock"
    listed = lab.write("list.txt", "# empty\n")
    listed.chmod(0o600)
    gateway = start_gateway(SALE["routes"], blacklist={"action": "refuse", "files": [listed]},
                            control={"user": "nobody", "group": "daemon", "socket": path})
    assert "not saved" not in gateway.cli("soldout", "2").stdout
    for part in "controlplane", "dataplane":
        kill_and_await_successor(gateway, part)
    assert [buy(lab, item) for item in "123"] == [SOLD_OUT, SOLD_OUT, ADMITTED]
    assert gateway.status()["warnings"] == []

    gateway.config_path.chmod(0o600)
    listed.write_text(crowd(1))
    gateway.process.send_signal(signal.SIGHUP)
    await_status(lab, BLOCKED, "3", source=crowd(1))
    gateway.config_path.write_text(gateway.config_path.read_text().replace("nobody", "daemon"))
    assert "control.user needs a restart" in gateway.cli("reload", check=False).stderr

    status = Path(f"/proc/{gateway.status()['controlplane']['pid']}/status").read_text()
    fields = {name: values for name, *values in map(str.split, status.splitlines())}
    assert fields["Uid:"] == [str(nobody.pw_uid)] * 4
    assert fields["Gid:"] == [str(nobody.pw_gid)] * 4 and "0" not in fields["Groups:"]
    assert (int(fields["CapPrm:"][0], 16), fields["NoNewPrivs:"]) == (0, ["1"])
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (0o660, group)

    def status_in(gid):
        return run("setpriv", f"--reuid={nobody.pw_uid}", f"--regid={gid}", "--clear-groups",
                   client, "-s", path, "status", check=False)

    client = lab.write("rushgate", program().read_bytes())
    for reachable in client, lab.directory:
        os.chmod(reachable, 0o755)
    assert status_in(group).returncode == 0
    assert "run as its owner or in its group" in status_in(nobody.pw_gid).stderr

    second = lab.gateway.run(program(), "-s", lab.directory / "other.sock", "run", "-c",
                             gateway.config_path, check=False)
    assert second.returncode == 1 and "another gateway keeps its state" in second.stderr
    kill_everything(gateway)


def test_a_ban_that_ends_between_two_control_planes_is_lifted(lab, start_gateway, redis):
    """With Redis down, the dataplane keeps its own list and hears only of changes."""
    gateway = start_gateway(**SALE, redis={"url": redis.url})
    gateway.may_crash = True
    redis.stop()
    await_sync(gateway, False)
    control_plane = gateway.status()["controlplane"]["pid"]
    gateway.cli("block", crowd(1), "--for", "500ms")
    ends = time.time() + 0.5
    os.kill(control_plane, signal.SIGSTOP)
    wait_until(lambda: time.time() > ends, "the ban's end")
    os.kill(control_plane, signal.SIGKILL)
    await_status(lab, ADMITTED, source=crowd(1))
