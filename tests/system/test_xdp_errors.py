"""What keeps the XDP driver from starting gets one line, whose remedy works."""

import re

import pytest
from operating import assert_serves
from shop import BUY

from lab.gateway import Gateway, program, shop_config, xdp_port
from lab.messages import fetch
from lab.process import run

pytestmark = pytest.mark.driver("xdp")

PASS_EVERYTHING = '__attribute__((section("xdp"))) int other(void *frame) { return 2; }'
CAPABILITIES = ["net_admin", "net_raw", "bpf", "perfmon", "ipc_lock"]


def with_only(capabilities):
    """Goes before a command."""
    kept = "".join(f",+{name}" for name in capabilities)
    return ["setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all"]


@pytest.mark.parametrize("theirs", ["xdpdrv", "xdpgeneric"])
def test_another_program_is_never_replaced(lab, refusal, theirs):
    compiled = lab.directory / "other.o"
    run("clang", "-target", "bpf", "-O2", "-c", "-x", "c", "-", "-o", compiled,
        stdin=PASS_EVERYTHING)
    lab.gateway.run("ip", "link", "set", "eth0", theirs, "object", compiled, "section", "xdp")
    link = lab.gateway.ip("link show eth0")
    number = re.search(r"prog/xdp id (\d+)", link)[1]
    for ours in "auto", "native", "generic":
        line = refusal(ports=xdp_port(lab, xdp_mode=ours))
        assert f"already has an XDP program (id {number})" in line
        assert lab.gateway.ip("link show eth0") == link

    lab.gateway.run(*re.search("`(ip .*?)`", line)[1].split())
    assert "xdp" not in lab.gateway.ip("link show eth0")


def test_with_too_large_an_mtu_generic_mode_serves(lab, refusal, start_gateway, backend):
    for host in lab.client, lab.gateway, lab.backend:
        host.ip("link set eth0 mtu 9000")
        lab.switch.ip(f"link set {host.name}-eth0 mtu 9000")
    assert re.search("MTU of eth0, 9000.*mtu 1500.*xdp_mode: generic", refusal())
    gateway = start_gateway([BUY], ports=xdp_port(lab, xdp_mode="generic"))
    assert_serves(lab, gateway, backend)


def test_an_old_kernel(refusal):
    line = refusal(wrapper=["setarch", "--uname-2.6"])
    assert re.search(r"needs Linux 5.10 or later, and this is 2\.6.*upgrade the kernel", line)


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_a_missing_capability(refusal, missing):
    line = refusal(wrapper=["prlimit", "--memlock=65536",
                            *with_only(set(CAPABILITIES) - {missing})])
    assert "run as root" in line
    assert re.search(r"CAP_\w+", line)[0] == f"CAP_{missing.upper()}"


def test_the_capabilities_that_the_message_names_are_enough(lab, backend):
    gateway = Gateway(lab, shop_config(lab))
    process = lab.gateway.start("prlimit", "--memlock=65536", *with_only(CAPABILITIES), program(),
                                "run", "-c", gateway.config_path)
    process.wait_until(lambda: "serving" in process.log, "the gateway")
    assert fetch(lab.client).status == 200


@pytest.mark.parametrize("keys, remedy", [
    ({"device": "eth9"}, "there is no interface eth9"),
    ({"device": "lo"}, "not an Ethernet interface"),
    ({"vlan": 7}, "ethtool -K eth0 rxvlan off"),
])
def test_an_unfit_interface(lab, refusal, keys, remedy):
    assert remedy in refusal(ports=xdp_port(lab, **keys))
