"""scripts/irq-and-hugepages.sh, as installed, on a make-believe box. tests/guest has a real one."""

import shutil

import pytest

from lab.addresses import BACKENDS, CLIENT, CLIENT6, ROUTER, ROUTER6
from lab.gateway import program
from lab.process import wait_until
from machine import CPUS, DEVICES, MANAGEMENT_PCI, PCI, Machine, affinity, governor, hugepages

pytestmark = pytest.mark.driver("dpdk")

APPLY = ("apply", "--lcores", "6-7", "--vfio", "eth7", "--nic", "eth0")


@pytest.fixture
def box(lab):
    machine = Machine(lab.directory / "root")
    machine.update({"sys/bus/pci/drivers/vfio-pci/unbind": ""})
    return machine


@pytest.fixture
def prepare(lab, box, monkeypatch):
    """The client host lends the box its routes and sockets."""
    monkeypatch.delenv("SSH_CONNECTION", raising=False)

    def run(*arguments, exit_code=0):
        done = lab.client.run(program("rushgate-prepare"), "--root", box.root, *arguments,
                              check=False)
        assert done.returncode == exit_code, done.stdout + done.stderr
        assert exit_code or not done.stderr
        return done.stdout + done.stderr
    return run


@pytest.fixture
def refused(box, prepare):
    def run(*arguments, exit_code=1):
        before = box.settings()
        complaint = prepare(*arguments, exit_code=exit_code)
        assert box.settings() == before
        return complaint
    return run


def test_apply_prepares_the_box_once_and_revert_gives_it_back(box, prepare):
    box.update({"sys/class/net/eth0/queues/rx-0/rps_cpus": "c3", f"{CPUS}/isolated": "3",
                "etc/default/irqbalance": "#IRQBALANCE_BANNED_CPULIST=1\r\n"
                                          'IRQBALANCE_BANNED_CPULIST="5"\r\nIRQBALANCE_ARGS=-t5\r'})
    before = box.settings()
    plan = prepare(*APPLY, "--dry-run")
    assert box.settings() == before

    assert prepare(*APPLY) == plan.replace("would ", "")
    assert [box[f"{hugepages(node)}/nr_hugepages"] for node in (0, 1)] == ["512", "512"]
    assert "hugetlbfs" in box["proc/mounts"]
    assert (box.driver(PCI), box.driver(MANAGEMENT_PCI)) == ("vfio-pci", "ixgbe")
    assert box["queues"] == "2"
    assert [box[affinity(irq)] for irq in (30, 31, 32, 33)] == ["0", "1", "2", "0"]
    assert [box[affinity(irq)] for irq in (9, 10, 11)] == ["0,1,2,3,4,5", "1", "0,1,2,4,5"]
    assert box["proc/irq/default_smp_affinity"] == "0000003f"
    assert box["sys/class/net/eth0/queues/rx-0/rps_cpus"] == "00000003"
    assert [box[governor(cpu)] for cpu in (5, 6, 7)] == ["powersave", "performance", "performance"]
    assert box["run/rushgate-prepare/irqbalance"].splitlines()[1:] == [
        "IRQBALANCE_BANNED_CPULIST=3,5,6,7",
        'IRQBALANCE_ARGS="-t5 --banirq=30 --banirq=31 --banirq=32 --banirq=33"']
    assert "try-restart irqbalance" in box["calls"]
    assert plan.index("keep irqbalance off") < plan.index("/proc/irq/")
    assert "isolcpus=managed_irq,domain,3,6,7" in plan

    prepared = box.settings()
    assert "nothing to change" in prepare(*APPLY)
    status = prepare("status", "--lcores", "6,7")
    assert f"NIC {PCI}: vfio-pci, node 1\n" in status and "reach the lcores: none" in status
    assert f"would give {PCI} back" in prepare("revert", "--dry-run")
    assert box.settings() == prepared

    prepare("apply", "--lcores", "1,6", "--hugepages", 2048)
    prepare("revert")
    assert box.settings() == before
    assert "nothing to change" in prepare("revert")


def test_masks_and_lists_reach_past_64_cpus(box, prepare):
    box.update({f"{CPUS}/online": "0-71", "proc/irq/default_smp_affinity": "ff,ffffffff,ffffffff",
                affinity(9): "31-33,70"})
    prepare("apply", "--lcores=31,32,70", "--hugepages", 0)
    assert box["proc/irq/default_smp_affinity"] == "000000bf,fffffffe,7fffffff"
    assert box[affinity(9)] == "33"
    assert box[f"{hugepages(0)}/nr_hugepages"] == "0"


@pytest.mark.parametrize("route", [
    f"default via {ROUTER}", f"::/0 via {ROUTER6}", f"default via {ROUTER} table 7",
    f"default nexthop via {ROUTER} nexthop via {BACKENDS[0]}"])
def test_it_leaves_the_default_route_s_interface(lab, refused, route):
    lab.client.ip(f"route add {route}")
    assert "eth0 carries the default route" in refused(*APPLY[:5], "--vfio", MANAGEMENT_PCI[5:])


def test_it_sees_through_a_bridge_and_yields_to_force(lab, box, prepare, refused):
    lab.client.ip("link add upper up type bridge", "route add default dev upper")
    box.update({"sys/class/net/upper/lower_eth0": ""})
    assert "resets its link" in refused(*APPLY)
    assert "eth0 (carries the default route)" in prepare("status")
    prepare("apply", "--lcores", 1, "--vfio", "eth0", "--force")
    assert box.driver(MANAGEMENT_PCI) == "vfio-pci"


def test_it_sees_what_rests_on_a_nic_unseen(lab, box, refused):
    box.update({"sys/class/net/ovs-system/lower_eth7": ""})
    assert "eth7 carries a bridge of Open vSwitch" in refused(*APPLY[:5])
    (box.root / "sys/class/net/ovs-system/lower_eth7").unlink()

    lab.client.ip(f"route add default via {ROUTER}")
    box.update({f"{DEVICES}/{PCI}/virtfn0/net/eth0/mtu": 1500})
    assert f"as a virtual function of {PCI}" in refused(*APPLY[:5])


def test_hugepages_leave_the_kernel_some_memory(box, prepare, refused):
    box.update({"sys/devices/system/node/node1/meminfo": f"Node 1 MemTotal:  {4 << 20} kB"})
    assert "node 1 has 4096 MB" in refused(*APPLY, "--hugepages", 3074)
    prepare(*APPLY, "--hugepages", 3072)
    prepare(*APPLY, "--hugepages", 3074, "--force")
    assert "nothing to change" in prepare(*APPLY, "--hugepages", 3074)


@pytest.mark.parametrize("address", [CLIENT, CLIENT6])
def test_it_leaves_an_ssh_session_s_interface(lab, refused, address):
    """sshd is known by its name, whatever its port."""
    peer = lab.backends6[0] if address == CLIENT6 else lab.backends[0]
    sshd = lab.directory / "sshd"
    sshd.symlink_to(shutil.which("bash"))
    with lab.backend.listen(peer, 2222):
        lab.client.start(sshd, "-c", f"read </dev/tcp/{peer}/2222")
        wait_until(lambda: lab.client.tcp_states(peer) == ["ESTAB"], "the session")
        assert "eth0 carries an SSH session" in refused("apply", "--lcores", 1, "--vfio", "eth0")


def test_what_cannot_work_is_refused_before_any_change(box, refused):
    for arguments in ([], ["apply"], ["apply", "--lcores"], ["apply", "--lcores", "3-1"],
                      ["apply", "--lcores", "$(id)"], ["status", "revert"], ["-x"],
                      [*APPLY, "--hugepages", "1G"]):
        assert "usage:" in refused(*arguments, exit_code=2)
    assert "CPU 8 is not online" in refused("apply", "--lcores", "7-8")
    assert "no CPU would be left" in refused("apply", "--lcores", "0-7")
    assert "no PCI device" in refused(*APPLY, "--vfio", "lo")
    assert "no interface eth9" in refused(*APPLY, "--nic", "eth9")
    assert "both --vfio and --nic" in refused(*APPLY, "--nic", "eth7")

    box.add_nic("0000:3b:00.1", "eth8", node=1)
    assert "shares its IOMMU group with 0000:3b:00.1" in refused(*APPLY)
    (box.root / DEVICES / PCI / "iommu_group").unlink()
    assert "intel_iommu=on" in refused(*APPLY)
    box.bind(PCI, "mlx5_core")
    assert "leave out --vfio" in refused(*APPLY)
    box.update({f"{DEVICES}/{PCI}/class": "0x010802"})
    assert "not a network card" in refused(*APPLY)
    (box.root / "bin/ss").unlink()
    assert "cannot tell whether eth0 is in use" in refused("apply", "--lcores", 1, "--vfio", "eth0")


def test_a_nic_that_vfio_refuses_gets_its_driver_back(box, prepare):
    box.update({"vfio-refuses": ""})
    assert f"vfio-pci refused {PCI}" in prepare(*APPLY[:5], exit_code=1)
    assert (box.driver(PCI), box[f"{DEVICES}/{PCI}/driver_override"]) == ("ixgbe", "")


def test_revert_resets_no_nic_that_was_given_back_by_hand(box, prepare):
    prepare(*APPLY)
    box.bind(PCI, "ixgbe")
    box.update({"sys/bus/pci/drivers/ixgbe/unbind": "", "queues": 8, "calls": ""})
    prepare("revert")
    assert box["sys/bus/pci/drivers/ixgbe/unbind"] == "" and "--set-channels" not in box["calls"]


def test_a_revert_that_fails_says_so_and_can_be_repeated(box, prepare):
    prepare(*APPLY[:5])
    udevadm = box["bin/udevadm"]
    box.update({"bin/udevadm": "#!/bin/sh"})  # so the NIC stays with vfio-pci
    assert f"cannot undo the change to {PCI}" in prepare("revert", exit_code=1)
    box.update({"bin/udevadm": udevadm})
    prepare("revert")
    assert box.driver(PCI) == "ixgbe"
