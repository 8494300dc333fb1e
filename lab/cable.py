"""Things spliced into a host's cable, for kernels that have neither VLAN devices nor netem.

    host --- bridge --- tap "near" ... the thing ... tap "far" --- the switch's outside bridge
"""

import fcntl
import json
import os
import select
import struct
import threading

from lab.frames import ETHER_VLAN
from lab.host import Host
from lab.network import Lab
from lab.process import wait_until

TAPS = ("near", "far")
TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
LEAST_FRAME_BYTES = 60


def splice(lab: Lab, host: Host) -> None:
    """Leads the host's first interface through the taps, which something has opened."""
    lab.switch.ip("link add spliced up type bridge mcast_snooping 0",
                  f"link set {host.name}-eth0 master spliced",
                  "link set near up txqueuelen 10000 master spliced",
                  "link set far up txqueuelen 10000 master outside",
                  *(f"link show {tap}" for tap in TAPS))


def open_tap(lab: Lab, name: str) -> int:
    with lab.switch.entered():
        tap = os.open("/dev/net/tun", os.O_RDWR)
    lab.cleanup.callback(os.close, tap)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return tap


class Trunk:
    """A switch port that carries the lab's link as one VLAN, and pads short frames with junk."""

    def __init__(self, lab: Lab, host: Host, vlan: int) -> None:
        self.vlan = vlan  # may be changed at any time
        self.strays: list[bytes] = []  # what the host sent without the tag
        self._near, self._far = (open_tap(lab, name) for name in TAPS)
        splice(lab, host)
        # Otherwise the tag travels beside the frame, where XDP cannot see it.
        lab.switch.run("ethtool", "--offload", f"{host.name}-eth0", "txvlan", "off")
        self._ending = threading.Event()
        carrier = threading.Thread(target=self._carry)
        carrier.start()
        lab.cleanup.callback(carrier.join)
        lab.cleanup.callback(self._ending.set)

    def _carry(self) -> None:
        while not self._ending.is_set():
            for tap in select.select([self._near, self._far], [], [], 0.05)[0]:
                frame = os.read(tap, 2048)
                tag = struct.pack("!HH", ETHER_VLAN, self.vlan)
                if tap == self._far:
                    tagged = frame[:12] + tag + frame[12:]
                    os.write(self._near, tagged.ljust(LEAST_FRAME_BYTES + len(tag), b"#"))
                elif frame[12:16] == tag:
                    os.write(self._far, frame[:12] + frame[16:])
                else:
                    self.strays.append(frame)


def lengthen(lab: Lab, host: Host, round_trip_ms: int, megabits: int) -> None:
    """Delays the host's frames, and has it receive at that rate from a queue of one round trip."""
    # wirefilter splits its argument at the first colon, so each plug is named by a file.
    plugs = ":".join(str(lab.write(f"{tap}.plug", f"tap://{tap}\n")) for tap in TAPS)
    lab.switch.run("wirefilter", "--daemon", "-v", plugs, "-d", round_trip_ms // 2)
    wait_until(lambda: all(f" {tap}:" in lab.switch.ip("link show") for tap in TAPS), "the taps")
    splice(lab, host)
    lab.switch.run("tc", "qdisc", "add", "dev", f"{host.name}-eth0", "root", "tbf",
                   "rate", f"{megabits}mbit", "burst", "64kb", "latency", f"{round_trip_ms}ms")


def has_overflowed(lab: Lab, host: Host) -> bool:
    """A lengthened cable's queue comes after wirefilter, so it fills only if that keeps up."""
    queues = lab.switch.run("tc", "-json", "-statistics", "qdisc", "show",
                            "dev", f"{host.name}-eth0")
    return bool(json.loads(queues.stdout)[0]["drops"])
