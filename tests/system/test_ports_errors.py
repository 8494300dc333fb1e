"""Whatever keeps the dataplane from starting gives one line with the remedy, and exit 1."""

import pytest

from lab.messages import fetch

PCI = "0000:3b:00.0"


def pci_devices(lab, driver=None):
    devices = lab.directory / "pci"
    devices.mkdir()
    if driver:
        (devices / PCI).mkdir()
        (devices / PCI / "driver").symlink_to(f"../../drivers/{driver}")
    return {"/sys/bus/pci/devices": devices}


@pytest.mark.parametrize("device, remedy", [
    ("net_af_xdp0,iface=eth9", "there is no interface eth9"),
    ("net_af_packet0,iface=eth9", "there is no interface eth9"),
    ("net_af_xdp0", "net_af_xdp0,iface=NAME"),
    ("net_af_xdp0,iface=eth0,busy_budget=0", "remove busy_budget=0"),
    ("net_af_packet0,iface=eth0,qpairs=0", "set qpairs to a number from 1"),
    ("net_af_xdp0,iface=eth0,colour=red", "check the device's arguments"),
    ("net_nonsense0", "give a PCI address, or a DPDK virtual device"),
    ("eth0", "net_af_xdp0,iface=eth0"),
])
@pytest.mark.driver("dpdk")
def test_a_wrong_device(refusal, device, remedy):
    assert remedy in refusal(device)


def test_an_interface_that_is_down(lab, refusal):
    lab.gateway.ip("link set eth0 down")
    assert "ip link set eth0 up" in refusal()


@pytest.mark.driver("dpdk")
def test_an_interface_with_queues_that_nobody_would_read(lab, refusal):
    lab.gateway.ip("link add wide0 up numrxqueues 4 numtxqueues 4 type veth"
                   " peer name wide1 numrxqueues 4 numtxqueues 4")
    assert "ethtool -L wide0 rx 1" in refusal("net_af_xdp0,iface=wide0")


def test_mtu_9000_under_xdp(lab, refusal):
    lab.switch.ip("link set gateway-eth0 mtu 9000")
    assert "ip link set PEER mtu 1500" in refusal()
    lab.gateway.ip("link set eth0 mtu 9000")
    assert "ip link set eth0 mtu 1500" in refusal()


def test_an_interface_in_use_stays_with_its_gateway(lab, refusal, start_gateway, backend):
    start_gateway()
    assert "stop any other gateway" in refusal(control={"socket": lab.directory / "second.sock",
                                                        "state_dir": lab.directory / "second"})
    assert fetch(lab.client).status == 200


@pytest.mark.lab(two_ports=True)
def test_a_second_port_that_fails_releases_the_first(lab, refusal):
    lab.switch.ip("link set gateway-eth1 mtu 9000")
    assert "eth1" in refusal()
    assert "xdp" not in lab.gateway.ip("link show eth0")


@pytest.mark.driver("dpdk")
def test_a_missing_pci_device(lab, refusal):
    assert f"there is no PCI device {PCI}" in refusal(PCI, disguises=pci_devices(lab))


@pytest.mark.driver("dpdk")
def test_a_pci_device_that_the_kernel_drives(lab, refusal):
    line = refusal(PCI, disguises=pci_devices(lab, "ixgbe"))
    assert "bound to ixgbe" in line and f"dpdk-devbind.py --bind vfio-pci {PCI}" in line


@pytest.mark.driver("dpdk")
def test_a_pci_device_on_uio_without_hugepages(lab, refusal):
    assert "needs hugepages" in refusal(PCI, disguises=pci_devices(lab, "uio_pci_generic"))


@pytest.mark.parametrize("device, capability", [
    ("net_af_xdp0,iface=eth0", "CAP_SYS_ADMIN"),
    ("net_af_packet0,iface=eth0", "CAP_NET_RAW"),
    ("net_tap0,iface=tap0", "CAP_NET_ADMIN"),
])
@pytest.mark.driver("dpdk")
def test_missing_privilege(refusal, device, capability):
    dropped = "-net_raw,-net_admin,-sys_admin,-bpf,-ipc_lock"
    line = refusal(device, wrapper=["setpriv", f"--bounding-set={dropped}", "--inh-caps=-all"])
    assert "run as root" in line and capability in line


def test_a_missing_cpu(refusal):
    line = refusal(dataplane={"lcores": [1023]})
    assert "CPU 1023" in line and "dataplane.lcores" in line


@pytest.mark.driver("dpdk")
def test_missing_hugepages(lab, refusal):
    none = lab.directory / "none"
    none.mkdir()
    assert "vm.nr_hugepages" in refusal(dataplane={"hugepages": True},
                                        disguises={"/sys/kernel/mm/hugepages": none})


@pytest.mark.parametrize("table", [{"buckets": 50_000_000}, {"buffer_megabytes": 500},
                                   {"blacklist_addresses": 50_000_000}], ids=lambda t: [*t][0])
def test_tables_larger_than_the_machine(lab, refusal, table):
    meminfo = lab.write("meminfo", "MemTotal: 524288 kB\nMemAvailable: 262144 kB\n")
    line = refusal(dataplane={"tables": table}, disguises={"/proc/meminfo": meminfo})
    assert "192 MB" in line and "dataplane.tables" in line


def test_tables_larger_than_the_control_group(lab, refusal):
    for name in "memory.max", "memory/memory.limit_in_bytes":
        lab.write(f"cgroup/{name}", f"{400 << 20}\n")
    assert "dataplane.tables" in refusal(dataplane={"tables": {"buffer_megabytes": 500}},
                                         disguises={"/sys/fs/cgroup": lab.directory / "cgroup"})
