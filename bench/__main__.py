"""Measures how fast one core refuses, beside a loop that only bounces frames."""

import argparse
import json
import sys
from pathlib import Path

from bench.measure import measure_round
from bench.report import compile_report, format_table
from bench.servers import Plan, last_two_cpus
from lab.network import Lab
from lab.process import LabError

RESULTS = Path(__file__).resolve().parent.parent / "build-release/bench.json"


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
    add("--json", type=Path, default=RESULTS, metavar="FILE",
        help="where every sample goes (build-release/bench.json)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    generator_cpu, server_cpu = arguments.cpus or last_two_cpus()
    plan = Plan(arguments.rounds, arguments.seconds, arguments.conversations,
                arguments.address_bits, arguments.refusals_per_second, server_cpu, generator_cpu)
    rounds = []
    with Lab() as lab:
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
