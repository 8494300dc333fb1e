"""One guest for all the tests, with the package of RUSHGATE_PACKAGE installed in it."""

import os

import pytest

from guest import MANAGEMENT, MANAGEMENT_ADDRESS, REDIS_ADDRESS, Guest
from lab.network import Lab
from lab.sale import Sale
from lab.servers import Redis


@pytest.fixture(scope="session")
def lab():
    with Lab() as built:
        yield built


@pytest.fixture(scope="session")
def booted(lab):
    guest = Guest(lab, [os.environ["RUSHGATE_PACKAGE"]])
    guest.run("modprobe --all virtio_net e1000e; udevadm settle")
    management = guest.interface(MANAGEMENT)
    guest.run(f"""
        ip link set {management} up
        ip address add {MANAGEMENT_ADDRESS}/24 dev {management}
        ip route add default via {REDIS_ADDRESS}
        dpkg --install /root/rushgate_*.deb 2>&1 | grep -v 'files list file for package'
        test "${{PIPESTATUS[0]}}" = 0
        dpkg-deb --fsys-tarfile /root/irqbalance_*.deb | tar -xC / --keep-directory-symlink
        systemctl daemon-reload
        systemctl start irqbalance""")
    return guest


@pytest.fixture
def guest(booted):
    """Each test leaves the box as it found it."""
    yield booted
    print(booted.console)  # shown after a failure
    booted.run("""
        systemctl stop rushgate
        rushgate-prepare revert
        udevadm settle
        journalctl --rotate --vacuum-time=1s --quiet
        rm -f /etc/rushgate/prepare.env""")


@pytest.fixture(scope="session")
def sale(lab, booted):
    return Sale(lab, Redis(lab, "--bind", REDIS_ADDRESS, "--protected-mode", "no").start())
