"""Medians of the rounds, as JSON and as a table."""

import platform
import re
from dataclasses import asdict
from pathlib import Path
from statistics import median

from bench.measure import Sample
from bench.servers import Plan
from lab.gateway import Json

# Above this, the server waited for frames often enough to be faster than its row says.
STARVED_SHARE_LIMIT = 0.1

TITLES = {
    "bounce": "Frames bounced",
    "blacklisted": "Blacklisted drops",
    "syn": "SYNs answered",
    "sold_out": "Sold-out conversations",
    "rate_limited": "Rate-limited conversations",
}


def packet_rate(samples: list[Sample]) -> float:
    return median(sample.packets / sample.seconds for sample in samples)


def summarise(samples: list[Sample], bounce: list[Sample]) -> Json:
    return {
        "packets_per_second": packet_rate(samples),
        "conversations_per_second": median(each.conversations / each.seconds for each in samples),
        "share_of_bounce": packet_rate(samples) / packet_rate(bounce),
        "busy_ns_per_packet": median(each.busy_ns_per_packet for each in samples),
        "generator_limited": median(each.starved_share for each in samples) > STARVED_SHARE_LIMIT,
        "samples": [asdict(each) for each in samples],
    }


def describe_machine() -> Json:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {"cpu": model[1] if model else platform.machine(), "kernel": platform.release()}


def compile_report(plan: Plan, rounds: list[dict[str, Sample]]) -> Json:
    samples = {work: [each[work] for each in rounds] for work in TITLES}
    return {"machine": describe_machine(), "plan": asdict(plan),
            "rows": {work: summarise(samples[work], samples["bounce"]) for work in TITLES}}


def format_table(report: Json) -> str:
    lines = [f"{report['machine']['cpu']}; one core, memif, software checksums;"
             f" medians of {report['plan']['rounds']}", "",
             f"{'':27}{'a second':>12}{'packets/s':>12}{'of bounce':>11}{'busy ns/packet':>16}"]
    for work, row in report["rows"].items():
        lines.append(f"{TITLES[work]:27}{row['conversations_per_second']:12,.0f}"
                     f"{row['packets_per_second']:12,.0f}{row['share_of_bounce']:11.0%}"
                     f"{row['busy_ns_per_packet']:16.1f}{' *' if row['generator_limited'] else ''}")
    if any(row["generator_limited"] for row in report["rows"].values()):
        lines += ["", "* The generator was the limit: the server can do more than this row shows."]
    return "\n".join(lines)
