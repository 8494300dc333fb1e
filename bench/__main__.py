"""Measures how fast one core refuses, beside a loop that only bounces frames."""

import argparse
import json
import os
import sys
from pathlib import Path

from bench.measure import measure_round
from bench.report import compile_report, format_table
from bench.servers import Plan, last_two_cpus
from lab.network import Lab
from lab.process import LabError, run

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-bench"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=positive, default=5, help="measurements of each row (%(default)s)")
    add("--seconds", type=positive, default=2, help="of each measurement, up to 60 (%(default)s)")
    add("--conversations", type=positive, default=10**9,
        help="end a measurement after this many (%(default)s)")
    add("--address-bits", type=int, choices=range(8, 21), default=20, metavar="BITS",
        help="2^BITS clients, and as many blacklisted addresses (%(default)s)")
    add("--refusals-per-second", type=positive, default=3_000_000, metavar="RATE",
        help="size of the gateway's table; a run that outpaces it fails (%(default)s)")
    add("--cpus", type=int, nargs=2, metavar=("GENERATOR", "SERVER"), help="(the last two)")
    add("--prefix", type=Path, help="measure this installation, made with -Dbench=true")
    add("--json", type=Path, default=BUILD / "results.json", metavar="FILE",
        help="where every sample goes (build-bench/results.json)")
    return parser.parse_args()


def build_release() -> Path:
    print("Building a release", file=sys.stderr)
    prefix = BUILD / "prefix"
    if not (BUILD / "build.ninja").exists():
        run("meson", "setup", "--buildtype=release", "-Dbench=true", f"--prefix={prefix}", BUILD,
            ROOT)
    run("meson", "install", "-C", BUILD, timeout_s=1200)
    return prefix


def main() -> None:
    arguments = parse_arguments()
    generator_cpu, server_cpu = arguments.cpus or last_two_cpus()
    plan = Plan(arguments.rounds, arguments.seconds, arguments.conversations,
                arguments.address_bits, arguments.refusals_per_second, server_cpu, generator_cpu)
    rounds = []
    with Lab() as lab:
        os.environ["RUSHGATE_PREFIX"] = str(arguments.prefix or build_release())
        for number in range(1, plan.rounds + 1):
            print(f"Round {number} of {plan.rounds}", file=sys.stderr)
            rounds.append(measure_round(lab, plan))
    report = compile_report(plan, rounds)
    print(format_table(report))
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"\nEvery sample is in {arguments.json}")


if __name__ == "__main__":
    try:
        main()
    except (LabError, OSError) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
