"""Verifiers differ, so the XDP program is also loaded and run by Debian 12's own kernel.

RUSHGATE_GUEST_KERNEL names its image. The guest is emulated, and has no network device.
"""

import os
import re
import shutil

from lab.gateway import program
from lab.process import run

COMMAND_LINE = "console=ttyS0 quiet panic=-1 RUSHGATE_BPF_LOG=1"


def pack(directory, init):
    """An initramfs with one program and its libraries."""
    root = directory / "root"
    for library in re.findall(r"/\S+", run("ldd", init).stdout):
        copy = root / library[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    shutil.copy(init, root / "init")
    possible_cpus = root / "sys/devices/system/cpu/possible"  # all that libbpf needs of sysfs
    possible_cpus.parent.mkdir(parents=True)
    possible_cpus.write_text("0\n")
    run("cpio", "--create", "--format=newc", "--directory", root, "-O", directory / "initramfs",
        stdin="\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*"))))
    return directory / "initramfs"


def test_debian_s_kernel_runs_the_program(tmp_path):
    """The timer exits 0 only if every listed source was dropped and every other one answered."""
    console = run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-m", 512,
                  "-nic", "none", "-nographic", "-no-reboot",
                  "-kernel", os.environ["RUSHGATE_GUEST_KERNEL"],
                  "-initrd", pack(tmp_path, program("rushgate-xdp-timer")),
                  "-append", f"{COMMAND_LINE} -- 8 1 1000", timeout_s=300).stdout
    assert "Attempted to kill init! exitcode=0x00000000" in console, console[-6000:]
