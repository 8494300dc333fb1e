"""Measures Rushgate on one core, beside what it is compared with. See docs/performance.md."""

import argparse
import json
import os
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from bench.publish import publish, require_quiet
from bench.report import describe_machine, describe_row, format_section, format_summary
from bench.section import Plan
from bench.sections import SECTIONS, Section
from lab.gateway import Json
from lab.process import LabError

RESULTS = Path(__file__).resolve().parent.parent / "build-release/bench.json"
FULL_ADDRESS_BITS = 20


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) <= 60:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (all)")
    add("--rounds", type=positive, default=3, help="samples of each figure (%(default)s)")
    add("--seconds", type=duration, default=1, help="of each sample, up to 60 (%(default)s)")
    add("--conversations", type=positive, default=10**9,
        help="end a sample after this many (%(default)s)")
    add("--address-bits", type=int, choices=range(8, 21), default=FULL_ADDRESS_BITS,
        metavar="BITS", help="2^BITS clients, and as many blacklisted addresses (%(default)s)")
    add("--refusals-per-second", type=positive, default=3_000_000, metavar="RATE",
        help="size of the gateway's table; a run that outpaces it fails (%(default)s)")
    add("--cpus", type=int, nargs=2, metavar=("GENERATOR", "SERVER"),
        default=sorted(os.sched_getaffinity(0))[-2:], help="(the last two)")
    add("--json", type=Path, default=RESULTS, metavar="FILE",
        help="where every sample goes (build-release/bench.json)")
    add("--resume", action="store_true",
        help="keep that file's finished sections, but for those that are named")
    add("--publish", action="store_true",
        help="rewrite the figures in docs/performance.md, and draw its chart")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]}: choose from {', '.join(SECTIONS)}")
    if len(set(arguments.cpus) & os.sched_getaffinity(0)) < 2:
        parser.error("the generator and the server need a CPU each, from those that this process"
                     f" may use: {sorted(os.sched_getaffinity(0))}")
    return arguments


def run_section(section: Section, plan: Plan) -> Json:
    """A failure costs only the rows that the section had yet to yield."""
    rows, error = [], None
    started = time.monotonic()
    try:
        for row in section.measure(plan):
            rows.append(describe_row(row))
    except (LabError, OSError) as failure:
        error = str(failure)
    except Exception:
        error = traceback.format_exc()
    return {"title": section.title, "rows": rows, "error": error,
            "seconds": round(time.monotonic() - started)}


def finished_sections(path: Path, setting: Json) -> Json:
    try:
        earlier = json.loads(path.read_text())
        sections = {name: each for name, each in earlier["sections"].items() if not each["error"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise LabError(f"{path} holds no earlier run: leave out --resume") from None
    if any(earlier.get(key) != value for key, value in setting.items()):
        raise LabError(f"{path} is from another machine or other options: leave out --resume")
    return sections


def main() -> None:
    arguments = parse_arguments()
    generator_cpu, server_cpu = arguments.cpus
    plan = Plan(arguments.rounds, arguments.seconds, arguments.conversations,
                arguments.address_bits, arguments.refusals_per_second, server_cpu, generator_cpu)
    setting = {"machine": describe_machine(), "plan": asdict(plan)}
    sections = finished_sections(arguments.json, setting) if arguments.resume else {}
    names = arguments.sections or [name for name in SECTIONS if name not in sections]
    if arguments.publish:
        if {*sections, *names} != set(SECTIONS) or plan.address_bits != FULL_ADDRESS_BITS:
            raise LabError("--publish needs every section and the full tables: name no section"
                           " unless with --resume, and leave out --address-bits")
        require_quiet(plan)
    report = {**setting, "sections": sections}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"Measuring {name}", file=sys.stderr)
        sections[name] = run_section(SECTIONS[name], plan)
        print(format_section(sections[name]), end="\n\n", flush=True)
        report["sections"] = {each: sections[each] for each in SECTIONS if each in sections}
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"{format_summary(report)}\n\nEvery sample is in {arguments.json}")
    if failed := [name for name, section in sections.items() if section["error"]]:
        raise LabError(f"{', '.join(failed)} failed; --resume measures only what is missing")
    if arguments.publish:
        publish(report)


if __name__ == "__main__":
    try:
        main()
    except (LabError, OSError) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
