"""A make-believe box in a directory: its sysfs and procfs, and tools that play its kernel.

It has eight CPUs on two NUMA nodes, and one NIC on each: eth0, and eth7 at PCI.
"""

import shutil

PCI, MANAGEMENT_PCI = "0000:3b:00.0", "0000:01:00.0"
CPUS = "sys/devices/system/cpu"
DEVICES = "sys/bus/pci/devices"

# Each runs in the root, and is logged.
TOOLS = {
    "mount": 'echo "nodev /dev/hugepages hugetlbfs rw 0 0" >>proc/mounts',
    "umount": "sed -i /hugetlbfs/d proc/mounts",
    "modprobe": "mkdir sys/bus/pci/drivers/vfio-pci",
    "systemctl": "",
    "ethtool": r"""
        if [ "$1" = --set-channels ]; then echo "$4" >queues
        else printf 'Pre-set maximums:\nRX:\tn/a\nCombined:\t16\n'
             printf 'Current hardware settings:\nCombined:\t%s\n' "$(cat queues)"; fi""",
    # By now the kernel has given the device that was probed its driver.
    "udevadm": f"""
        device={DEVICES}/$(cat sys/bus/pci/drivers_probe)
        if [ "$(cat "$device/driver_override")" = vfio-pci ] && [ ! -e vfio-refuses ]; then
            ln -sfn ../../drivers/vfio-pci "$device/driver"; mv "$device/net" "$device/gone"
        else
            ln -sfn ../../drivers/ixgbe "$device/driver"
            [ ! -e "$device/gone" ] || mv "$device/gone" "$device/net"
        fi""",
}


def hugepages(node):
    return f"sys/devices/system/node/node{node}/hugepages/hugepages-2048kB"


def affinity(irq):
    return f"proc/irq/{irq}/smp_affinity_list"


def governor(cpu):
    return f"{CPUS}/cpu{cpu}/cpufreq/scaling_governor"


class Machine:
    def __init__(self, root):
        self.root = root
        self.update({f"{CPUS}/online": "0-7", f"{CPUS}/isolated": "", f"{CPUS}/nohz_full": "(null)",
                     "proc/mounts": "proc /proc proc rw 0 0", "proc/irq/default_smp_affinity": "ff",
                     affinity(0): "0-7", affinity(9): "0-7", affinity(10): "1", affinity(11): "6",
                     "sys/bus/pci/drivers_probe": "", "sys/bus/pci/drivers/ixgbe/unbind": "",
                     "run/systemd/system/.keep": "", "queues": 8})
        for cpu in range(8):
            self.update({governor(cpu): "powersave",
                         f"{CPUS}/cpu{cpu}/topology/thread_siblings_list": cpu})
        for node, (address, interface) in enumerate([(MANAGEMENT_PCI, "eth0"), (PCI, "eth7")]):
            self.update({f"{hugepages(node)}/nr_hugepages": 0,
                         f"{hugepages(node)}/free_hugepages": 0})
            self.add_nic(address, interface, node)
        for name, script in TOOLS.items():
            self.update({f"bin/{name}": f'#!/bin/sh -e\ncd "{root}"\n'
                                        f'echo {name} "$@" >>calls\n{script}'})
            (root / "bin" / name).chmod(0o755)
        # These only ask, and only about the namespace that they are run in.
        for name in "ip", "ss":
            (root / "bin" / name).symlink_to(shutil.which(name))

    def add_nic(self, address, interface, node, group=None):
        device, group = f"{DEVICES}/{address}", node if group is None else group
        self.update({f"{device}/class": "0x020000", f"{device}/numa_node": node,
                     f"{device}/local_cpulist": f"{4 * node}-{4 * node + 3}",
                     f"{device}/driver_override": "(null)", f"{device}/net/{interface}/mtu": 1500,
                     f"sys/class/net/{interface}/queues/rx-0/rps_cpus": "00",
                     f"sys/bus/pci/groups/{group}/devices/{address}": ""})
        for irq in range(30 + 10 * node, 34 + 10 * node):
            self.update({f"{device}/msi_irqs/{irq}": "msix", affinity(irq): "0-7"})
        self.bind(address, "ixgbe")
        (self.root / device / "iommu_group").symlink_to(f"../../groups/{group}")

    def bind(self, address, driver):
        link = self.root / DEVICES / address / "driver"
        link.unlink(missing_ok=True)
        link.symlink_to(f"../../drivers/{driver}")

    def driver(self, address):
        return (self.root / DEVICES / address / "driver").readlink().name

    def update(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"{content}\n")

    def __getitem__(self, name):
        return (self.root / name).read_text().strip()

    def settings(self):
        """All that can be read back: some of the kernel's files are only written to."""
        unreadable = {"calls", "drivers_probe", "unbind", "driver_override", "journal", "lock"}
        return {str(path.relative_to(self.root)):
                path.readlink() if path.is_symlink() else path.read_text()
                for path in self.root.rglob("*")
                if path.name not in unreadable and (path.is_symlink() or path.is_file())}
