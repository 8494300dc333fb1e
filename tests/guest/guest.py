"""An emulated Debian box with an IOMMU, three PCI NICs and systemd, plugged into a lab.

    VIRTIO, E1000E --- the outside bridge: the client and the backend
    MANAGEMENT ------- a bridge of its own: the lab's gateway host, which only runs Redis

RUSHGATE_GUEST_FILES names a directory with Debian's kernel, unpacked, and further packages.
"""

import json
import os
import shlex
import shutil
import socket
from pathlib import Path

from lab.process import LabError, run

VIRTIO, E1000E, MANAGEMENT = "0000:00:04.0", "0000:00:05.0", "0000:00:06.0"
MACS = {VIRTIO: "02:00:00:00:01:04", E1000E: "02:00:00:00:01:05", MANAGEMENT: "02:00:00:00:01:06"}
MANAGEMENT_ADDRESS, REDIS_ADDRESS = "198.18.2.1", "198.18.2.2"
PATIENCE_S = 600  # emulation is slow, and slower on a busy machine
END = b"\n-- exit "

NEEDLESS_SERVICES = ("ldconfig", "systemd-binfmt", "systemd-hwdb-update", "systemd-udev-trigger",
                     "systemd-journal-catalog-update", "systemd-tmpfiles-setup",
                     "systemd-update-utmp")
UNITS = {
    "default.target": "[Unit]\nRequires=basic.target shell.service\n",
    "shell.service": "[Unit]\nAfter=basic.target\n[Service]\nExecStart=/bin/bash -c "
                     "'exec <>/dev/ttyS1 >&0 2>&0; stty raw -echo; echo ready; cat | bash'\n",
}


def pack_initramfs(directory, files):
    root = directory / "initramfs.d"
    for folder in "bin", "modules":
        (root / folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(Path(__file__).with_name("init"), root)
    [version] = (files / "usr/lib/modules").iterdir()
    plan = run("modprobe", "--dirname", files / "usr", "--set-version", version.name,
               "--config", "/dev/null", "--show-depends", "--all",
               "virtio_pci", "9pnet_virtio", "9p", "overlay").stdout
    modules = dict.fromkeys(line.split()[1] for line in plan.splitlines() if "insmod" in line)
    for number, module in enumerate(modules):
        shutil.copy(module, root / "modules" / f"{number:02}.ko")
    run("cpio", "--create", "--format=newc", "--directory", root, "-O", directory / "initramfs",
        stdin="\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*"))))
    return directory / "initramfs"


def lay_out_root(lab, packages):
    """All but /usr. Of the machine's own /etc and /var it gets only what describes /usr."""
    root = lab.directory / "root"
    for name, text in {
        "etc/passwd": "root:x:0:0::/root:/bin/bash\n", "etc/group": "root:x:0:\n",
        "etc/machine-id": "1" * 32 + "\n", "var/lib/dpkg/info/format": "1\n",
        **{f"etc/systemd/system/{name}": text for name, text in UNITS.items()},
    }.items():
        lab.write(f"root/{name}", text)
    for folder in "tmp", "root", "var/tmp", "var/log", "var/lib/dpkg/updates":
        (root / folder).mkdir()
    for name in "bin", "sbin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    for name in NEEDLESS_SERVICES:
        (root / f"etc/systemd/system/{name}.service").symlink_to("/dev/null")
    (root / "etc/systemd/system-generators").mkdir()
    for generator in Path("/usr/lib/systemd/system-generators").iterdir():
        (root / "etc/systemd/system-generators" / generator.name).symlink_to("/dev/null")
    for name in "etc/ld.so.cache", "var/lib/dpkg/status":
        shutil.copy(f"/{name}", root / name)
    shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
    for package in packages:
        shutil.copy(package, root / "root")
    return root


def nic_options(lab):
    virtio = "virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,vectors=6"
    for address, device, tap, bridge in (
            (VIRTIO, f"{virtio},rss=on", "queues=2", "outside"),
            (E1000E, "e1000e", "vnet_hdr=off", "outside"),
            (MANAGEMENT, virtio, "queues=2", "management")):
        slot = address[8:10]
        lab.switch.ip(f"tuntap add nic{slot} mode tap {'multi_queue' if 'queues' in tap else ''}",
                      f"link set nic{slot} up master {bridge}")
        yield "-netdev"
        yield f"tap,id=nic{slot},ifname=nic{slot},script=no,downscript=no,{tap}"
        yield "-device"
        yield f"{device},netdev=nic{slot},addr={slot},mac={MACS[address]},romfile="


class Guest:
    def __init__(self, lab, packages):
        files = Path(os.environ["RUSHGATE_GUEST_FILES"])
        lab.plug(lab.gateway, [REDIS_ADDRESS], "management")
        shares = {"usr": "/usr", "kernel": files / "usr",
                  "files": lay_out_root(lab, [*packages, *files.glob("*.deb")])}
        self._lab = lab
        self.qemu = lab.switch.start(
            "qemu-system-x86_64", "-accel", "tcg", "-M", "q35", "-cpu", "Nehalem", "-smp", 3,
            "-m", 2048, "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-device", "intel-iommu,intremap=on,caching-mode=on", *nic_options(lab),
            *(word for tag, path in shares.items() for word in (
                "-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,"
                           "multidevs=remap")),
            "-serial", f"file:{lab.directory}/console.log",
            "-qmp", f"unix:{lab.directory}/qmp,server=on,wait=off",
            "-serial", f"unix:{lab.directory}/shell,server=on",
            "-kernel", next(files.glob("boot/vmlinuz-*")),
            "-initrd", pack_initramfs(lab.directory, files),
            "-append", "console=ttyS0 quiet panic=-1 intel_iommu=on net.ifnames=0 mitigations=off "
                       "systemd.journald.forward_to_console=1")
        self.qemu.wait_until(lambda: "waiting for connection" in self.qemu.log, "QEMU")
        self._shell = self._connect("shell")
        self._read_until(b"ready\n")

    def _connect(self, name):
        connection = self._lab.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PATIENCE_S)
        connection.connect(str(self._lab.directory / name))
        return connection

    def _read_until(self, end):
        data = b""
        while end not in data or not data.endswith(b"\n"):
            if not (more := self._shell.recv(65536)):
                raise LabError(f"the guest has ended:\n{self.qemu.log}{self.console}")
            data += more
        return data

    @property
    def console(self):
        return (self._lab.directory / "console.log").read_text(errors="replace")[-8000:]

    def attempt(self, script):
        """The exit code of a script for bash, and all that it wrote."""
        self._shell.sendall(f"bash -ec {shlex.quote(script)} </dev/null; ".encode() +
                            b"echo '" + END + b"'$?\n")
        output, _, exit_code = self._read_until(END).rpartition(END)
        return int(exit_code), output.decode(errors="replace").strip()

    def run(self, script):
        exit_code, output = self.attempt(script)
        if exit_code != 0:
            raise LabError(f"in the guest, {script} exited {exit_code}:\n{output}")
        return output

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")

    def interface(self, address):
        return self.run(f"cd /sys/bus/pci/devices/{address}; ls net virtio*/net 2>&- | tail -n 1")

    def set_link(self, address, is_up):
        """Pulls the NIC's cable, or puts it back."""
        with self._connect("qmp") as monitor, monitor.makefile("rw") as lines:
            lines.readline()
            for command in ({"execute": "qmp_capabilities"}, {"execute": "set_link", "arguments": {
                    "name": f"nic{address[8:10]}", "up": is_up}}):
                print(json.dumps(command), file=lines, flush=True)
                assert "return" in json.loads(lines.readline())
