"""Scripts with which Pktgen-DPDK sends a recording once, and then exits."""

from lab.addresses import CLIENT, GATEWAY, on_link

SETTLE_MS = 1000
RATE_PERCENT = 0.1
LEAST_FRAMES_PER_MS = 1


def script(name: str, frame_count: int) -> str:
    return f"""\
# Sends the {frame_count} frames of {name}.pcap once:
#   pktgen EAL_OPTIONS -- -P -m 1.0 -s 0:{name}.pcap -f {name}.pkt
# The addresses replace Pktgen's own, which are not the lab's.
set 0 src ip {on_link(CLIENT)}
set 0 dst ip {GATEWAY}
enable 0 pcap
set 0 count {frame_count}
set 0 rate {RATE_PERCENT}
start 0
delay {SETTLE_MS + frame_count // LEAST_FRAMES_PER_MS}
stop 0
quit
"""
