"""`rushgate replay` on what tcpdump and `rushgate capture` record of real clients and servers."""

import shutil

import pytest
from shop import BUY, allowance, curl, noise
from staging import Report, Stage

from lab.addresses import BACKEND_PORT, BACKENDS, BACKENDS6, CLIENT, GATEWAY, GATEWAY6, crowd
from lab.capture import pcap_frames
from lab.gateway import program
from lab.messages import fetch
from lab.process import run, wait_until

pytestmark = pytest.mark.driver("dpdk")


def record(lab, interface, traffic):
    """By tcpdump, on the backend's host."""
    path = lab.directory / f"{interface}.pcap"
    tcpdump = lab.backend.start("tcpdump", "-i", interface, "-w", path, "-Z", "root", "-B", 65536,
                                "--immediate-mode", "--packet-buffered")
    tcpdump.wait_until(lambda: "listening on" in tcpdump.log, "tcpdump")
    traffic()
    tcpdump.wait_until(lambda: b"GET /last " in path.read_bytes(), "tcpdump to catch up")
    tcpdump.stop()
    return path


@pytest.mark.parametrize("interface", ["any", "lo"])
def test_tcpdumps_capture_of_nginx_is_judged_request_by_request(lab, nginx, interface):
    (nginx.root / "buy").mkdir()
    for host, end in (lab.client, "eth0"), (lab.switch, "backend-eth0"), (lab.backend, "eth0"):
        host.run("ethtool", "--offload", end, "tx", "on", "tso", "on", "gso", "on")
    host, server, server6, client = (
        (lab.backend, "127.0.0.1", "::1", "127.0.0.1") if interface == "lo" else
        (lab.client, BACKENDS[0], BACKENDS6[0], CLIENT))
    url, url6 = f"http://{server}:{BACKEND_PORT}", f"http://[{server6}]:{BACKEND_PORT}"
    upload = lab.write("upload", noise(200_000))

    def traffic():
        curl(host, f"{url}/buy/[1-5]")
        curl(host, "--upload-file", upload, f"{url6}/buy/2", f"{url6}/buy/1")
        curl(host, f"{url}/last")

    path = record(lab, interface, traffic)
    assert max(map(len, pcap_frames(path.read_bytes()))) > 9000
    stage = Stage(lab.directory)
    stage.configure([{**BUY, "limits": allowance("ip", 3)}])
    report = stage.replay("--soldout", 1, path=path)
    assert report.verdicts == {"sold_out": 2, "admitted": 5, "rate_limited": 1}
    assert report.played["requests"] == len(nginx.access_log())
    assert report.not_played.keys() <= {"other_frames"}

    stage.configure(blacklist={"entries": [client], "action": "refuse"})
    assert stage.replay(path=path).verdicts == {"blacklisted": 6, "admitted": 2}


def test_a_gateways_own_capture_gives_its_own_verdicts_without_root(lab, nginx, start_gateway):
    gateway = start_gateway([{**BUY, "limits": allowance("ip", 2)}])
    gateway.cli("soldout", 1)
    path = lab.directory / "sale.pcapng"
    capture = lab.gateway.start(program(), "-s", gateway.socket, "capture", path, "--for", "1min")
    capture.wait_until(lambda: "capturing" in capture.log, "the capture")
    for number in range(20):
        fetch(lab.client, f"/buy/{number % 4}", source=crowd(number % 3))
    curl(lab.client, f"http://[{GATEWAY6}]/buy/[1-5]", f"http://{GATEWAY}/last")
    wait_until(lambda: path.read_bytes().count(b"GET /last ") == 2, "both legs of the last request")
    assert capture.stop() == 0

    programs = shutil.copytree(program().parent, lab.directory / "bin")
    lab.directory.chmod(0o755)
    path.chmod(0o644)
    command = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
               programs / "rushgate", "replay", "-c", gateway.config_path, path, "--soldout", 1]
    report, live = Report(run(*command, "--json").stdout), gateway.stats()
    assert report.json["services"] == live["services"] and len(report.verdicts) == 3
    assert report.json.keys() == live.keys() | {"replay"}
    assert set(report.servers.values()) == {"shop"}
    funnel = gateway.cli("stats").stdout.split("\n\n")[:2]
    assert "\n\n".join(funnel) in run(*command).stdout
