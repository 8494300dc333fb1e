"""The lab itself: other tests mean little if it leaks, or if its loss loses nothing."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab.addresses import (BACKEND_PORT, CLIENT, CLIENT6, GATEWAY, REMOTE, REMOTE6, ROUTER,
                           ROUTER6)
from lab.capture import Capture
from lab.frames import ACK, SYN, Segment, ethernet, parse_segment
from lab.messages import Connection, fetch, request
from lab.process import is_running, run

pytestmark = pytest.mark.driver("dpdk")  # no gateway runs here


@pytest.mark.lab(router=True)
def test_hosts_reach_each_other_and_have_no_other_link(lab):
    for address in ROUTER, ROUTER6:
        lab.remote.run("ping", "-c1", "-W10", address)
    for address in CLIENT, CLIENT6, REMOTE, REMOTE6:
        lab.router.run("ping", "-c1", "-W10", address)
    assert lab.client.run("ping", "-c1", "-W0.2", GATEWAY, check=False).returncode == 1
    for host in lab.hosts:
        for link in host.run("ip", "-oneline", "link", "show", "type", "veth").stdout.splitlines():
            assert f"link-netns {lab.name}-" in link


def test_dropped_frames_do_not_arrive_until_the_rule_is_lifted(lab, backend):
    connection = Connection.open(lab.client, lab.backends[0], BACKEND_PORT)
    with lab.losing(lab.client, 100):
        connection.send(request())
        assert connection.is_silent_for(0.1)
        assert backend.requests == []
    assert connection.read_response().status == 200


@pytest.mark.parametrize("source", [CLIENT, CLIENT6])
def test_the_kernel_answers_a_frame_made_by_hand(lab, nginx, source):
    server = lab.backends6[0] if source == CLIENT6 else lab.backends[0]
    assert fetch(lab.client, address=server, port=BACKEND_PORT).body == b"ok"
    syn = Segment(source, 999, server, BACKEND_PORT, sequence=7, flags=SYN)
    with Capture(lab, lab.client, "tcp port 999") as capture:
        wire = lab.client.raw_socket()
        wire.send(ethernet(lab.client.mac, lab.backend.mac, syn.packet()))
        while not (answer := parse_segment(wire.recv(2048))) or answer.destination_port != 999:
            pass
    assert (answer.flags, answer.acknowledgment) == (SYN | ACK, 8)
    assert capture.segments()[:2] == [syn, answer]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_lab_leaves_nothing(ending, pytestconfig):
    script = """if True:
        import time
        from lab.network import Lab
        with Lab() as lab:
            print(lab.directory, lab.client.start("sleep", 60).pid, flush=True)
            time.sleep(60)"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as owner:
        directory, pid = owner.stdout.readline().split()
        assert Path(directory).name in run("ip", "netns").stdout
        owner.send_signal(ending)
    assert Path(directory).name not in run("ip", "netns").stdout
    assert not Path(directory).exists()
    assert not is_running(int(pid))
