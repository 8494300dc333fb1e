"""`rushgate doctor`, in the lab and with a make-believe box mounted over the machine's files."""

import json
import shlex
import shutil

import pytest

from lab.addresses import GATEWAY
from lab.gateway import Gateway, port_configs, program, shop_config
from lab.messages import fetch
from lab.servers import Cluster, Redis, Sentinel
from machine import CPUS, DEVICES, PCI, Machine, affinity, governor, hugepages

on_dpdk = pytest.mark.driver("dpdk")

POOL = "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"
CLOCK = "sys/devices/system/clocksource/clocksource0/current_clocksource"


def examine(lab, path, *options, box=None, wrapper=(), rushgate=None):
    script = [["mount", "--bind", str(box.root / place), f"/{place}"]
              for place in ("sys", "proc/irq") if box]
    script.append(["exec", *wrapper, str(rushgate or program()), "doctor", "-c", str(path),
                   *options])
    return lab.gateway.run("unshare", "--mount", "sh", "-ec", "\n".join(map(shlex.join, script)),
                           check=False)


def troubles(lab, changes=None, path=None, levels=("problem",), **how):
    """What is wrong and its remedy, by subject."""
    path = path or Gateway(lab, shop_config(lab, **(changes or {}))).config_path
    done = examine(lab, path, "--json", **how)
    report = json.loads(done.stdout)
    is_ready = all(finding["level"] != "problem" for finding in report["findings"])
    assert (report["ready"], done.returncode, done.stderr) == (is_ready, int(not is_ready), "")
    found = {}
    for finding in report["findings"]:
        if finding["level"] in levels:
            found.setdefault(finding["subject"], "")
            found[finding["subject"]] += f"{finding['text']} => {finding['remedy']}\n"
    return found


def test_a_box_that_it_passes_serves_and_still_passes(lab, redis, backend, start_gateway):
    changes = {"redis": {"url": redis.url}, "control": {"metrics": "127.0.0.1:9470"}}
    if lab.driver == "dpdk":
        changes["ports"] = [{**port_configs(lab)[0], "tap": "rushgate0"}]
    assert troubles(lab, changes) == {}
    assert not (lab.directory / "state").exists() and redis.call("DBSIZE") == "0"

    gateway = start_gateway(**changes)
    assert troubles(lab, path=gateway.config_path) == {}
    assert fetch(lab.client).status == 200

    other = troubles(lab, {**changes, "control": {"metrics": "127.0.0.1:9470",
                                                  "socket": str(lab.directory / "other.sock")}})
    assert "another port" in other.pop("metrics")
    assert [*other] == ["tap" if lab.driver == "dpdk" else "port"]


def test_every_problem_is_found_in_one_run(lab):
    lab.gateway.ip("link set eth0 down")
    found = troubles(lab, {"dataplane": {"lcores": [1023]},
                           "control": {"state_dir": str(lab.write("file", "") / "state"),
                                       "metrics": "198.18.7.7:9470"}})
    assert "=> run `ip link set eth0 up`" in found.pop("port")
    assert "=> set `dataplane.lcores`" in found.pop("lcores")
    assert "set control.state_dir" in found.pop("files")
    assert "=> set control.metrics" in found.pop("metrics")
    assert found == {}


@pytest.mark.driver("xdp")
def test_it_knows_what_xdp_needs_of_the_host(lab):
    unprivileged = ["setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-all"]
    assert "lacks CAP_BPF => run as root" in troubles(lab, wrapper=unprivileged)["host"]

    lab.gateway.ip(f"address add {GATEWAY}/24 dev eth0")
    lab.switch.ip("link set gateway-eth0 down")
    lab.gateway.ip("link show eth0")
    with lab.gateway.listen(GATEWAY, 80):
        found = troubles(lab, levels=("warning",))
    assert "move that server" in found["host"] and "check its cable" in found["port"]


@on_dpdk
def test_a_refused_login_is_named_without_the_password(lab):
    Redis(lab, "--requirepass", "right").start()
    found = troubles(lab, {"redis": {"url": "redis://:hunter2@127.0.0.1:6379/0"}},
                     levels=("problem", "warning"))["redis"]
    assert "refuses the login" in found and "hunter2" not in found


@on_dpdk
def test_it_finds_the_masters_of_sentinel_and_cluster(lab, redis):
    cluster = Cluster(lab).start()
    for servers in Sentinel(redis).start(), cluster:
        assert troubles(lab, {"redis": {"url": servers.url}}) == {}
    cluster.nodes[-1].process.stop()
    assert "no connection" in troubles(lab, {"redis": {"url": cluster.url}})["redis"]


@on_dpdk
def test_a_bare_box_is_led_to_a_clean_bill(lab):
    def look():
        found = troubles(lab, path=path, box=box, levels=("problem", "warning"))
        found.pop("time", None)  # the machine's own
        return found

    box = Machine(lab.directory / "root")
    box.update({POOL: 0, CLOCK: "hpet", f"{CPUS}/cpu0/topology/thread_siblings_list": "0-1"})
    path = Gateway(lab, shop_config(lab, dataplane={"lcores": [0, 1], "hugepages": None}, ports=[
        {**port_configs(lab)[0], "device": PCI[5:].upper()}])).config_path
    found = look()
    assert "bound to ixgbe => take it from the kernel" in found.pop("port")
    assert "among CPUs 4-7" in found.pop("numa")
    assert "isolcpus=managed_irq,domain,0,1 " in found.pop("isolation")
    assert found.keys() == {"hugepages", "cores", "irqs", "governor", "clock source"}
    assert examine(lab, path, box=box).stdout.endswith(
        f"problems: 1, warnings: {7 + ('time' in troubles(lab, path=path, levels=('warning',)))}\n"
        f"for this configuration: sudo rushgate-prepare apply --lcores 0,1 --vfio {PCI}\n")

    box.bind(PCI, "vfio-pci")
    box.update({POOL: 512, CLOCK: "tsc", f"{CPUS}/cpu0/topology/thread_siblings_list": "0,4",
                f"{CPUS}/isolated": "0-1,5", f"{DEVICES}/{PCI}/local_cpulist": "0,1-3",
                governor(0): "performance", governor(1): "performance",
                **{affinity(irq.name): "2-7,10" for irq in (box.root / "proc/irq").glob("[1-9]*")}})
    assert "node 1, which has no free hugepages" in look()["numa"]
    box.update({f"{hugepages(1)}/free_hugepages": 512})
    assert look() == {}

    box.add_nic("0000:3b:00.1", "eth8", node=1)
    assert "shares its IOMMU group with 0000:3b:00.1" in look()["port"]


@on_dpdk
def test_a_bad_file_or_half_an_installation_is_a_problem(lab):
    assert "unknown key" in troubles(lab, path=lab.write("bad.yaml", "prots: []"))["configuration"]
    alone = shutil.copy(program(), lab.directory)
    assert "=> install it beside rushgate" in troubles(lab, rushgate=alone)["dataplane"]
