"""explain, dry runs, top, the verdict log and capture, as an operator uses them."""

import json
import os
import pty
import select
import signal
import socket
import stat
import subprocess
import termios
from pathlib import Path

import pytest
import yaml

from lab.addresses import CLIENT, GATEWAY, GATEWAY6
from lab.gateway import merged, program, xdp_port
from lab.messages import fetch
from lab.process import run, wait_until
from operating import is_answered, kill_and_await_successor
from shop import BUY, ORDER, allowance, noise

LISTED, WATCHED = "198.19.1.7", "198.19.0.5"


@pytest.mark.driver("dpdk")
def test_explain_agrees_with_the_gateway_and_spends_nothing(lab, backend, start_gateway):
    gateway = start_gateway(
        [BUY | {"limits": [allowance("ip", 1) | {"dry_run": True}, allowance("ip", 2)]},
         ORDER | {"item": ["json:sku", "form:sku", "cookie:sku"]}],
        blacklist={"entries": ["198.19.1.0/24"]}, responses={"sold_out": {"status": 409}})
    gateway.cli("soldout", 42)

    def explain(url, *options, keys=("verdict", "dry_run", "rule", "status")):
        report = gateway.report("explain", url, *options)
        return [report[key] for key in keys]

    for expected, status in [(["admitted", None, None, None], 200),
                             (["admitted", "rate_limited", "limit", None], 200),
                             (["rate_limited", None, "limit", 429], 429)]:
        for url in f"http://{GATEWAY}/buy/1", f"[{GATEWAY6}]:80/buy/1", "https://a.example/buy/1":
            assert explain(url, "--from", CLIENT) == expected
        assert fetch(lab.client, "/buy/1", source=CLIENT).status == status
    assert gateway.verdicts() == {"admitted": 2, "rate_limited": 1}
    assert gateway.stats()["services"]["shop"]["dry_run_routes"]["buy"]["rate_limited"] == 1
    assert "1  rate_limited    shop/buy" in gateway.cli("stats").stdout

    sold_out = ["sold_out", None, "sold_out", 409]
    assert explain("/order", "-d", "a=1", "-d", "sku=42") == sold_out
    assert explain("/order", "-b", "a=1", "-b", "sku=42") == sold_out
    assert explain("/", "-H", "Host:") == ["invalid", None, "syntax", 400]
    assert explain("/order", "-X", "POST", "-H", "Content-Type: application/json",
                   "-d", json.dumps({"note": "x" * 60000, "sku": 42})) == sold_out
    assert explain("/", "--from", LISTED, keys=("dropped", "reason")) == [
        True, f"{LISTED} is on the blacklist (entry 198.19.1.0/24, from config)"]

    elsewhere = gateway.cli("explain", f"http://{GATEWAY}:81/", check=False)
    assert elsewhere.returncode == 1 and "--service one of: shop" in elsewhere.stderr
    for misuse in (["ftp://a/"], ["/a b"], ["buy/1"], ["/", "--from", "x"], ["/", "-d", "@file"],
                   ["/", "-H", "a: 1\r\nb: 2"], ["/", "-b", "jar"]):
        assert gateway.cli("explain", *misuse, check=False).returncode == 2


def watch_on_a_terminal(gateway, awaited):
    """Returns what `top` drew until it showed these bytes, and then until q ended it."""
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    before = termios.tcgetattr(terminal)
    drawn = bytearray()

    def has_drawn(text):
        while select.select([controller], [], [], 0)[0]:
            drawn.extend(os.read(controller, 65536))
        return text in drawn

    with subprocess.Popen(["setsid", "--ctty", program(), "-s", gateway.socket, "top", "--interval",
                           "100ms"], stdin=terminal, stdout=terminal) as top:
        try:
            wait_until(lambda: has_drawn(awaited), "a view")
            os.write(controller, b"q")
            wait_until(lambda: has_drawn(b"\033[?1049l"), "the screen to be given back")
            assert top.wait(30) == 0
        finally:
            top.kill()
    assert termios.tcgetattr(terminal) == before
    os.close(controller)
    os.close(terminal)
    return bytes(drawn)


@pytest.mark.driver("dpdk")
def test_top_and_the_log_show_every_request_as_text(lab, backend, start_gateway):
    log = lab.directory / "verdicts.jsonl"
    gateway = start_gateway([BUY, ORDER | {"item": "query:sku"}],
                            control={"verdict_log": {"file": str(log)}})
    gateway.cli("soldout", 42)
    for _ in range(3):
        assert fetch(lab.client, "/buy/42?token=secret", source=WATCHED).status == 410
    assert fetch(lab.client, "/order?sku=%1b%5b2J%22%0a%ff", source=CLIENT).status == 200

    wait_until(lambda: log.read_text().count("\n") == 4, "the log")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert lines[0] | {"time": None} == {
        "time": None, "verdict": "sold_out", "dry_run": None, "client": WATCHED, "service": "shop",
        "route": "buy", "item": "42", "method": "GET", "path": "/buy/42", "weight": 1}
    assert lines[3]["item"] == '\033[2J"\n\\xff'

    view = gateway.report("top", "--interval", "100ms")
    assert view["clients"][0] == {"client": WATCHED, "requests": 3, "refused": 3, "margin": 0}
    assert [item["requests"] for item in view["items"]] == [3, 1]
    assert view["requests"]["sold_out"] == 3 and len(view["lcores"]) == 1

    plain = gateway.cli("top", "--interval", "100ms", "--count", 2).stdout
    assert plain.count(WATCHED) == 2 and "\033" not in plain
    assert b"\033[2J" not in watch_on_a_terminal(gateway, rb'\x1b[2J"\x0a\xff')


@pytest.mark.driver("dpdk")
def test_a_reload_starts_reopens_and_ends_the_log(lab, backend, start_gateway):
    log, rotated = lab.directory / "log" / "verdicts.jsonl", lab.directory / "rotated"
    gateway = start_gateway([BUY], control={"user": "nobody"})

    def reload(file):
        config = merged(gateway.config, {"control": {"verdict_log": file and {"file": str(file)}}})
        gateway.config_path.write_text(yaml.safe_dump(config))
        return gateway.cli("reload", check=False)

    def await_line(path, item):
        fetch(lab.client, f"/buy/{item}")
        wait_until(lambda: f"/buy/{item}" in path.read_text(), f"item {item} in {path}")

    reload(log)
    await_line(log, 1)
    log.rename(rotated)
    log.symlink_to(lab.write("precious", ""))
    os.lchown(log, 65534, 65534)
    assert "another user's link" in reload(log).stdout
    assert "not reloaded: cannot open the verdict log" in reload(log.parent).stderr
    await_line(rotated, 2)

    log.unlink()
    reload(log)
    await_line(log, 3)
    kill_and_await_successor(gateway, "controlplane")
    await_line(log, 4)
    assert "/buy/3" not in rotated.read_text() and not gateway.status()["warnings"]

    reload(None)
    files = Path(f"/proc/{gateway.status()['controlplane']['pid']}/fd")
    wait_until(lambda: str(log) not in run("ls", "-l", files, check=False).stdout, "its closing")


def start_capture(lab, gateway, name, *options):
    capture = lab.client.start(program(), "-s", gateway.socket, "capture", lab.directory / name,
                               *options)
    capture.wait_until((lab.directory / name).exists, "the capture to begin")
    return capture


def read_capture(lab, name, expression=""):
    return run("tcpdump", "-n", "-Z", "root", "-r", lab.directory / name,
               expression).stdout.splitlines()


def test_a_capture_has_both_directions_of_one_address_and_ends_at_each_bound(
        lab, backend, start_gateway):
    ports = {"ports": xdp_port(lab, answer_syns="kernel")} if lab.driver == "xdp" else {}
    gateway = start_gateway([BUY], blacklist={"entries": ["198.19.0.6"]}, **ports)
    gateway.cli("soldout", 42)

    capture = start_capture(lab, gateway, "one", "--address", "198.19.0.4/30", "--for", "1min")
    second = gateway.cli("capture", lab.directory / "second", check=False)
    assert "another capture" in second.stderr and not (lab.directory / "second").exists()
    for source in CLIENT, WATCHED:
        assert fetch(lab.client, "/buy/42", source=source).status == 410
    assert fetch(lab.client, "/buy/1", source=WATCHED).status == 200
    assert not is_answered(lab, "198.19.0.6", lambda: gateway.stats()["drops"]["blacklisted"])
    capture.send_signal(signal.SIGINT)
    assert capture.wait() == 0 and "0 lost; ended by signal" in capture.log

    text = "\n".join(read_capture(lab, "one", f"tcp and host {WATCHED}"))
    for part in "[S]", "[S.]", "GET /buy/42", "HTTP/1.1 410", "HTTP/1.1 200":
        assert part in text
    assert read_capture(lab, "one", "tcp and src 198.19.0.6")
    assert not read_capture(lab, "one", "not net 198.19.0.4/30")
    assert stat.S_IMODE((lab.directory / "one").stat().st_mode) == 0o600

    for name, bound in ("count", 5), ("bytes", 1000):
        capture = start_capture(lab, gateway, name, f"--{name}", bound, "--for", "1min")
        wait_until(lambda: fetch(lab.client, "/buy/42") and capture.exit_code is not None, name)
        assert capture.exit_code == 0 and f"ended by {name}" in capture.log
    assert len(read_capture(lab, "count")) == 5
    assert read_capture(lab, "bytes") and (lab.directory / "bytes").stat().st_size <= 1000
    older = lab.write("older", "x" * 5000)
    older.chmod(0o644)
    summary = gateway.report("capture", older, "--for", "10ms")
    assert summary["ended_by"] == "time" and summary["bytes"] == older.stat().st_size
    assert stat.S_IMODE(older.stat().st_mode) == 0o600
    assert "No space left" in gateway.cli("capture", "/dev/full", check=False).stderr

    if lab.driver == "xdp":
        answered = gateway.stats()["events"]["kernel_syns"]
        fetch(lab.client, "/buy/42", source=WATCHED)
        assert gateway.stats()["events"]["kernel_syns"] > answered


@pytest.mark.driver("dpdk")
def test_a_capture_ends_when_its_reader_stalls(lab, backend, start_gateway):
    gateway = start_gateway()
    with subprocess.Popen([program(), "-s", gateway.socket, "capture", "-", "--for", "1min"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as capture:
        assert b"capturing" in capture.stderr.readline()
        fetch(lab.client, "/", body=noise(200_000))
        assert capture.wait(30) == 1 and b"stalled" in capture.stderr.read()


@pytest.mark.driver("xdp")
def test_a_dry_service_admits_a_listed_client_until_a_reload_ends_the_dry_run(
        lab, backend, start_gateway):
    gateway = start_gateway([BUY], service={"dry_run": True}, blacklist={"entries": [LISTED]})
    assert fetch(lab.client, "/buy/1", source=LISTED).status == 200
    assert gateway.stats()["dry_run"]["blacklisted"] == 1

    path = gateway.config_path
    path.write_text(path.read_text().replace("dry_run: true", "dry_run: false")
                    .replace("name: buy", "name: renamed"))
    gateway.cli("reload")
    stats = gateway.stats()
    assert stats["dry_run"]["blacklisted"] == 1 and "buy" not in stats["services"]["shop"]["routes"]
    assert stats["services"]["shop"]["dry_run"] == stats["dry_run"]
    assert gateway.report("explain", "/", "--from", LISTED)["dropped"]
    with lab.client.tcp_socket(GATEWAY, LISTED) as attempt, pytest.raises(socket.timeout):
        attempt.settimeout(0.2)
        attempt.connect((GATEWAY, 80))
    wait_until(lambda: gateway.stats()["events"]["kernel_drops"], "a drop in the kernel")
