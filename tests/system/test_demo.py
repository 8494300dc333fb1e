"""scripts/demo.sh as a stranger runs it, and the shop's Lua script."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from redis import Redis, ResponseError

from lab.addresses import BACKEND_PORT, BACKENDS
from lab.demo.__main__ import open_shop
from lab.messages import Connection, chunked, request
from lab.process import is_running, run

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "scripts" / "demo.sh"


@pytest.fixture
def demo_directory(monkeypatch, tmp_path_factory):
    """Where the demo's lab puts its files, which tells it apart from any other lab."""
    directory = tmp_path_factory.mktemp("d")
    monkeypatch.setenv("TMPDIR", str(directory))
    yield directory
    for left in directory.glob("rushgate-*"):
        run(DEMO, "--remove", left.name)


def lab_in(directory):
    """Its name, and the processes in it."""
    name, = (path.name for path in directory.glob("rushgate-*"))
    return name, [int(pid) for host in ("gateway", "backend")
                  for pid in run("ip", "netns", "pids", f"{name}-{host}").stdout.split()]


def assert_gone(directory, name, pids):
    assert name not in run("ip", "netns").stdout
    assert not (directory / name).exists()
    assert len(pids) >= 4 and not any(map(is_running, pids))


def start_sale(*arguments):
    """Returns once requests are flowing."""
    demo = subprocess.Popen([DEMO, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, start_new_session=True)
    output = ""
    while " sold\n" not in output:
        line = demo.stdout.readline()
        assert line, output
        output += line
    return demo


def test_the_demo_sells_exactly_100_and_spares_the_shop(demo_directory, driver):
    demo = start_sale("--driver", driver)
    name, pids = lab_in(demo_directory)
    assert f"driver: {driver}" in (demo_directory / name / "rushgate.yaml").read_text()
    output, _ = demo.communicate(timeout=300)
    assert demo.returncode == 0, output

    funnel = {row: int(count.replace(",", "")) for row, count in
              re.findall(r"(?m)^  ([a-z ]+?)(?: +[\d,]+){3} +([\d,]+) +[\d.]+%", output)}
    stages = [funnel[row] for row in ("dropped", "limited", "sold out", "reached the shop")]
    assert funnel["offered"] == sum(stages) >= 20_000 and all(stages)
    assert funnel["sold"] == 100
    assert funnel["reached the shop"] < 0.05 * funnel["offered"]
    assert_gone(demo_directory, name, pids)


def test_ctrl_c_in_mid_sale_leaves_nothing(demo_directory):
    demo = start_sale()
    name, pids = lab_in(demo_directory)
    os.killpg(demo.pid, signal.SIGINT)
    output, _ = demo.communicate(timeout=60)
    assert demo.returncode == 130 and "Traceback" not in output, output
    assert_gone(demo_directory, name, pids)


def test_every_command_that_keep_prints_works(demo_directory):
    output = run(DEMO, "--keep", timeout_s=300).stdout
    name, pids = lab_in(demo_directory)
    answers = "".join(run("sh", "-c", command).stdout
                      for command in re.findall(r"(?m)^  sudo (.*)$", output))
    assert re.findall(r"HTTP/1.1 (\d+)", answers) == ["410", "201", "429"]
    for sign in "route     buy", "busiest clients", "rushgate_serving 1", '"weight":':
        assert sign in answers
    assert_gone(demo_directory, name, pids)


def test_remove_touches_nothing_but_a_lab(demo_directory):
    (demo_directory / "precious").mkdir()
    for name in "precious", "", "rushgate":
        refused = run(DEMO, "--remove", name, check=False)
        assert refused.returncode == 1 and "no lab is named" in refused.stderr
    assert (demo_directory / "precious").exists()


def test_the_shop_takes_no_body_for_a_request(lab):
    redis, _ = open_shop(lab)
    order = request("/buy/42", body=b"")
    in_chunks = request("/", {"Transfer-Encoding": "chunked"}) + chunked(order)
    with Connection.open(lab.backend, BACKENDS[0], BACKEND_PORT) as direct:
        for message in request("/", body=order, method="GET"), in_chunks, request("/"):
            assert direct.ask(message).status == 200
    assert redis.call("GET", "stock:42") == "100"


@pytest.fixture
def deduct(redis):
    script = Redis(unix_socket_path=str(redis.socket)).register_script(
        (ROOT / "config" / "deduct_stock.lua").read_text())
    return lambda *units: script(keys=["stock:42", "rushgate:soldout"], args=[42, *units])


def test_parallel_buyers_get_each_unit_once(redis, deduct):
    redis.call("SET", "stock:42", 100)
    with ThreadPoolExecutor(8) as buyers:
        left = list(buyers.map(lambda _: deduct(), range(300)))
    assert sorted(left) == [-1] * 200 + list(range(100))
    assert redis.call("GET", "stock:42") == "0"


def test_only_the_last_unit_sets_the_flag(redis, deduct):
    assert deduct() == -1
    redis.call("SET", "stock:42", 3)
    assert [deduct(4), deduct(2), deduct(2)] == [-1, 1, -1]
    for units in 0, -1, "1.5", "many":
        with pytest.raises(ResponseError, match="whole number"):
            deduct(units)
    assert redis.call("SMEMBERS", "rushgate:soldout") == ""
    assert deduct() == 0
    assert redis.call("SMEMBERS", "rushgate:soldout") == "42"
