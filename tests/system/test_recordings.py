"""The generator's recordings, put onto a live port by tcpreplay."""

import json
import sys
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import yaml
from operating import await_warning, kill_and_await_successor

from lab.capture import pcap_frames
from lab.gateway import xdp_port
from lab.messages import fetch
from lab.process import LabError, run, wait_until
from lab.traffic.kinds import KINDS, SOLD_OUT_ITEM

ROOT = Path(__file__).parents[2]
LAB_RANGES = [ip_network("198.18.0.0/15"), ip_network("2001:db8::/32")]


def generate(directory, *options, check=True):
    return run("env", "-C", ROOT, sys.executable, "-m", "lab.traffic", directory, *options,
               check=check)


def start_for(start_gateway, directory, **changes):
    config = yaml.safe_load((directory / "rushgate.yaml").read_text())
    del config["ports"]
    gateway = start_gateway(**{**config, **changes})
    gateway.cli("soldout", SOLD_OUT_ITEM)
    return gateway


def counted(gateway):
    """But for `not_ours`, which the lab's own hosts raise with their multicasts."""
    stats = gateway.stats()
    stats["events"] = {"syns_answered": stats["events"]["syns_answered"]}
    del stats["drops"]["not_ours"]
    return +Counter({(group, name): count for group in ("requests", "drops", "events")
                     for name, count in stats[group].items()})


def expected_of(directory, name):
    groups = json.loads((directory / f"{name}.json").read_text())
    return Counter({(group, name): count for group, counts in groups.items()
                    for name, count in counts.items()})


def play(lab, gateway, path, expected):
    lab.client.run("tcpreplay", "--intf1=eth0", "--timer=nano", path)
    with suppress(LabError):
        wait_until(lambda: counted(gateway) == expected, "the counters", timeout_s=10)
    assert counted(gateway) == expected


@pytest.fixture
def recordings(lab):
    """Few enough frames for a port's ring, so that none is lost on a busy machine."""
    generate(lab.directory / "traffic", "--count", 300, "--mac", lab.gateway.mac)
    return lab.directory / "traffic"


def test_each_recording_raises_exactly_its_counters(lab, backend, start_gateway, recordings):
    gateway = start_for(start_gateway, recordings)
    await_warning(gateway, "test_cookie_key")
    assert "test_cookie_key" in gateway.cli("status").stdout

    expected = Counter()
    for name in KINDS:
        expected += expected_of(recordings, name)
        play(lab, gateway, recordings / f"{name}.pcap", expected)
    wait_until(lambda: len(backend.requests) >= expected["requests", "admitted"], "the orders")
    assert backend.targets == ["/buy/2"] * expected["requests", "admitted"]
    assert fetch(lab.client, "/").status == 200


@pytest.mark.driver("xdp")
def test_the_kernel_makes_the_same_cookies(lab, backend, start_gateway, recordings):
    gateway = start_for(start_gateway, recordings, ports=xdp_port(lab, answer_syns="kernel"))
    expected = expected_of(recordings, "mixed_sale")
    play(lab, gateway, recordings / "mixed_sale.pcap", expected)
    assert gateway.stats()["events"]["kernel_syns"] == expected["events", "syns_answered"]
    # A live client answers the kernel's own cookie, which the engine must accept too.
    assert fetch(lab.client, "/").status == 200


@pytest.mark.driver("dpdk")
def test_a_sale_is_judged_once_by_each_dataplane(lab, backend, start_gateway, recordings):
    gateway = start_for(start_gateway, recordings)
    sale, expected = recordings / "mixed_sale.pcap", expected_of(recordings, "mixed_sale")
    play(lab, gateway, sale, expected)
    play(lab, gateway, sale, expected + Counter(
        {key: count for key, count in expected.items() if key[0] != "requests"}))
    kill_and_await_successor(gateway, "dataplane")
    play(lab, gateway, sale, expected)


@pytest.mark.driver("dpdk")
def test_without_the_key_a_recording_opens_nothing(lab, backend, start_gateway, recordings):
    gateway = start_gateway()
    assert not any("cookie" in warning for warning in gateway.status()["warnings"])
    asked = sum(json.loads((recordings / "mixed_sale.json").read_text())["requests"].values())
    lab.client.run("tcpreplay", "--intf1=eth0", "--timer=nano", recordings / "mixed_sale.pcap")
    wait_until(lambda: sum(counted(gateway)["drops", reason]
                           for reason in ("stranger", "early_segment")) == 2 * asked, "the drops")
    assert gateway.verdicts() == {}


def test_a_seed_fixes_every_byte_and_every_address_is_the_labs(tmp_path):
    def files(name, seed):
        generate(tmp_path / name, "--count", 50, "--seed", seed)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    first, again, other = files("first", 7), files("again", 7), files("other", 8)
    assert first == again
    for name in KINDS:
        assert first[f"{name}.pcap"] != other[f"{name}.pcap"]
        frames = list(pcap_frames(first[f"{name}.pcap"]))
        assert f"set 0 count {len(frames)}\n".encode() in first[f"{name}.pkt"]
        for frame in frames:
            is_ipv6 = frame[14] >> 4 == 6
            for end in (frame[22:38], frame[38:54]) if is_ipv6 else (frame[26:30], frame[30:34]):
                assert ip_address(end) in LAB_RANGES[is_ipv6]


@pytest.mark.parametrize("option, value", [("--count", 0), ("--count", 10**7), ("--mac", "02:00")])
def test_the_generator_refuses_a_bad_option(tmp_path, option, value):
    done = generate(tmp_path / "out", option, value, check=False)
    assert done.returncode == 2 and option in done.stderr and not (tmp_path / "out").exists()
