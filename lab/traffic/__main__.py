"""Writes four recordings, a Pktgen script and the expected counters for each, and a configuration.

It sends nothing. The same arguments always give the same files.
"""

import argparse
import json
import random
import re
import sys
from pathlib import Path

import yaml

from lab.traffic import pktgen
from lab.traffic.kinds import KINDS, configuration
from lab.traffic.recording import Recording

LAB_GATEWAY_MAC = "02:00:00:00:00:01"
MOST_COUNT = 1_000_000


def mac_address(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}", text):
        raise argparse.ArgumentTypeError(f"write it like {LAB_GATEWAY_MAC}")
    return text


def bounded_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MOST_COUNT):
        raise argparse.ArgumentTypeError(f"give a number from 1 to {MOST_COUNT}")
    return int(text)


def write_all(directory: Path, seed: int, count: int, gateway_mac: str) -> None:
    key = random.Random(seed).randbytes(16)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "rushgate.yaml").write_text(yaml.safe_dump(configuration(key), sort_keys=False))
    for name, fill in KINDS.items():
        recording = Recording(f"{seed} {name}", key, gateway_mac)
        fill(recording, count)
        path = directory / f"{name}.pcap"
        path.write_bytes(recording.pcap())
        path.with_suffix(".pkt").write_text(pktgen.script(name, len(recording.frames)))
        path.with_suffix(".json").write_text(json.dumps(recording.expected, indent=2) + "\n")
        print(f"{path}: {len(recording.frames)} frames")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m lab.traffic", description=__doc__)
    parser.add_argument("directory", type=Path, help="created if missing")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--count", type=bounded_count, default=10_000,
                        help="frames in each flood, and clients in the sale; default: %(default)s")
    parser.add_argument("--mac", type=mac_address, default=LAB_GATEWAY_MAC,
                        help="of the gateway's port, as `rushgate status` shows it; "
                        "default: %(default)s")
    arguments = parser.parse_args()
    try:
        write_all(arguments.directory, arguments.seed, arguments.count, arguments.mac)
    except OSError as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
