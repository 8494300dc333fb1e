"""The commands, against a gateway without Redis. None waits before it looks for its effect."""

import os
import signal
import socket
import stat
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
from operating import ADMITTED, BLOCKED, SALE, SOLD_OUT, await_status, await_warning, buy

from lab.addresses import crowd, crowd6
from lab.gateway import program

pytestmark = pytest.mark.usefixtures("backend")


def test_a_flag_applies_by_the_time_its_command_returns(lab, start_gateway):
    gateway = start_gateway(**SALE)
    for _ in range(5):
        gateway.cli("soldout", "1")
        assert (buy(lab, "1"), buy(lab, "2")) == (SOLD_OUT, ADMITTED)
        assert gateway.cli("soldout").stdout == "1\n"
        gateway.cli("restock", "1")
        assert buy(lab, "1") == ADMITTED
    assert gateway.report("soldout") == {"sold_out": [], "complete": True}


@pytest.mark.parametrize("entry, inside, outside", [
    (crowd(1), crowd(1), crowd(2)),
    ("198.19.1.77/24", "198.19.1.5", "198.19.2.5"),
    (crowd6(1) + "/64", crowd6(1, 9), crowd6(2)),
])
def test_a_block_applies_by_the_time_its_command_returns(lab, start_gateway, entry, inside,
                                                         outside):
    gateway = start_gateway(**SALE)
    gateway.cli("block", entry)
    assert (buy(lab, source=inside), buy(lab, source=outside)) == (BLOCKED, ADMITTED)
    gateway.cli("unblock", entry)
    assert buy(lab, source=inside) == ADMITTED


def test_a_timed_block_ends_unless_a_longer_one_holds(lab, start_gateway):
    gateway = start_gateway(**SALE)
    gateway.cli("block", crowd(1), "--for", "1h")
    assert "lasts longer" in gateway.cli("block", crowd(1), "--for", "200ms").stdout
    gateway.cli("block", crowd(2), "--for", "300ms")
    await_status(lab, ADMITTED, source=crowd(2))
    assert buy(lab, source=crowd(1)) == BLOCKED
    assert gateway.report("blocked")["blocked"] == [
        {"address": crowd(1), "sources": ["ban"],
         "until": pytest.approx(time.time() + 3600, abs=120)}]


def test_lists_are_read_as_people_save_them(lab, start_gateway):
    lab.write("drop.txt", "\ufeff198.19.1.1\r\n# 名单\r\n 198.19.2.9/24 ; SBL1\r\nnonsense\r\n"
                          "\r\n198.19.3.3\t# last".encode())
    gateway = start_gateway(SALE["routes"], allowlist={"entries": "198.19.2.2"},
                            blacklist={"files": "drop.txt", "action": "refuse"})
    assert [block["address"] for block in gateway.report("blocked")["blocked"]] == [
        "198.19.1.1", "198.19.2.0/24", "198.19.3.3"]
    assert (buy(lab, source="198.19.2.1"), buy(lab, source="198.19.2.2")) == (BLOCKED, ADMITTED)
    assert "drop.txt:4" in gateway.status()["warnings"][0]
    assert "the allowlist has 198.19.2.2" in gateway.cli("block", "198.19.2.2").stdout


def test_unblock_fails_and_says_what_still_blocks(lab, start_gateway):
    lab.write("drop.txt", "198.19.1.1\n")
    gateway = start_gateway(SALE["routes"], blacklist={
        "files": "drop.txt", "entries": "198.19.2.0/24", "action": "refuse"})
    gateway.cli("block", "198.19.3.0/24")
    for address, reason in [("198.19.1.1", "198.19.1.1 in a list file"),
                            ("198.19.2.1", "198.19.2.0/24 in the configuration"),
                            ("198.19.3.1", "198.19.3.0/24; unblock that")]:
        done = gateway.cli("unblock", address, check=False)
        assert done.returncode == 1 and f"still blocked by {reason}" in done.stderr
        assert buy(lab, source=address) == BLOCKED


def test_an_addition_to_a_full_list_fails_and_changes_nothing(lab, start_gateway):
    gateway = start_gateway(**SALE, dataplane={"tables": {"sold_out_items": 16}})
    for item in range(16):
        gateway.cli("soldout", item)
    done = gateway.cli("soldout", "16", check=False)
    assert done.returncode == 1 and "dataplane.tables.sold_out_items" in done.stderr
    assert "16" not in gateway.report("soldout")["sold_out"]
    gateway.cli("soldout", "3")
    gateway.cli("restock", "3")
    gateway.cli("soldout", "16")
    assert buy(lab, "16") == SOLD_OUT


def test_a_file_too_long_for_its_table_is_reported(lab, start_gateway):
    lab.write("drop.txt", "\n".join(crowd(number) for number in range(1, 21)))
    gateway = start_gateway(blacklist={"files": "drop.txt"},
                            dataplane={"tables": {"blacklist_addresses": 16}})
    await_warning(gateway, "4 entries are not in force")
    assert gateway.status()["lists"]["blacklist"] == {"entries": 16, "rejected": 4}


def test_an_item_stays_text_whatever_its_bytes(lab, start_gateway):
    gateway = start_gateway(**SALE)
    item = os.fsdecode('-手"%s\x1b[2J'.encode() + b"\xff")
    printed = '-手"%s\\x1b[2J\\xff'
    assert gateway.cli("soldout", "--", item).stdout == f"{printed} is sold out\n"
    assert gateway.cli("soldout").stdout == f"{printed}\n"
    assert gateway.report("soldout")["sold_out"] == ['-手"%s\x1b[2J\\xff']


def test_stats_count_by_service_route_and_verdict(lab, start_gateway):
    gateway = start_gateway(**SALE)
    gateway.cli("soldout", "2")
    assert [buy(lab, item) for item in ("1", "2", "2", "1/x")] == [200, 410, 410, 200]
    shop = gateway.stats()["services"]["shop"]
    assert gateway.verdicts() == {"admitted": 2, "sold_out": 2}
    assert shop["requests"] == gateway.stats()["requests"]
    assert (shop["routes"]["buy"]["sold_out"], shop["routes"]["unmatched"]["admitted"]) == (2, 1)
    lines = gateway.cli("stats").stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["2", "50.0%", "sold_out"] in rows and ["2", "66.7%", "sold_out", "shop/buy"] in rows
    assert max(map(len, lines)) <= 80


def test_status_describes_the_box(lab, start_gateway):
    gateway = start_gateway()
    status = gateway.status()
    assert status["dataplane"]["ports"][0]["mac"] == lab.gateway.mac
    assert (status["redis"]["configured"], status["warnings"]) == (False, [])
    assert f"serving, pid {status['dataplane']['pid']}" in gateway.cli("status").stdout
    assert stat.S_IMODE(gateway.socket.stat().st_mode) == 0o660
    assert list((lab.directory / "state").iterdir()) == []


def test_stalled_and_garbled_clients_harm_no_other(lab, start_gateway):
    lab.write("drop.txt", "\n".join(crowd(number) for number in range(1, 20001)))
    gateway = start_gateway(blacklist={"files": "drop.txt"})
    with ExitStack() as held:
        def connect():
            client = held.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(gateway.socket))
            return client

        never_read = lab.gateway.start(
            "sh", "-c", '"$0" -s "$1" blocked | sleep 30', program(),
            gateway.socket)
        held.callback(os.killpg, never_read.pid, signal.SIGTERM)
        # Its listing is under way, and outlasts the crowd that follows.
        paused = held.enter_context(subprocess.Popen(
            [program(), "-s", gateway.socket, "blocked"], stdout=subprocess.PIPE))
        paused.stdout.readline()
        for _ in range(300):
            connect().sendall(b"half")
        garbled = connect()
        garbled.sendall(b"\xff" * 4096)
        assert b"cannot read this request" in garbled.recv(4096)
        with suppress(BrokenPipeError, ConnectionResetError):
            connect().sendall(bytes(4 << 20))
        assert len(gateway.report("blocked")["blocked"]) == 20000
        assert len(paused.stdout.readlines()) == 20000 - 1
