"""Rewrites the figures in docs/performance.md, and draws its chart."""

import re
import time
from pathlib import Path

from bench.chart import draw_chart
from bench.placement import CoreTime
from bench.report import format_grid, format_number, format_section, format_summary, rows_of
from bench.section import Plan
from lab.gateway import Json
from lab.process import LabError

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGE, CHART = "performance.md", "performance.svg"

LINKS_GBIT = (10, 25, 100)

# The mean size on the wire of the packets that a memif row sends, with 24 bytes of preamble, check
# sequence and gap. A conversation is a SYN, an ACK, the request and a FIN.
SMALLEST = 60 + 24
CONVERSATION = (74 + 24 + SMALLEST + 454 + 24 + SMALLEST) / 4
WIRE_BYTES = {"Blacklisted": SMALLEST, "SYNs": SMALLEST, "Conversations": CONVERSATION}

QUIET_SHARE = 0.1  # of a core, the most that other work may take


def require_quiet(plan: Plan) -> None:
    for cpu in plan.generator_cpu, plan.server_cpu:
        before = CoreTime.of(cpu)
        time.sleep(1)
        if (busy := 1 - (CoreTime.of(cpu).idle - before.idle)) > QUIET_SHARE:
            raise LabError(f"CPU {cpu} is {busy:.0%} busy, and published figures need a quiet"
                           " machine: stop the other work, or leave out --publish")


def format_projection(report: Json) -> str:
    lines = [["work", "wire bytes a packet", "packets/s a core",
              *(f"cores at {gbit} GbE" for gbit in LINKS_GBIT)]]
    for row in rows_of(report):
        wire_bytes = WIRE_BYTES.get(row["title"].split()[0])
        if wire_bytes and (row["link"], row["unit"]) == ("memif", "packets/s"):
            rate = row["contenders"][0]["median"]
            lines.append([row["title"], f"{wire_bytes:g}", format_number(rate),
                          *(f"{gbit * 1e9 / 8 / wire_bytes / rate:.1f}" for gbit in LINKS_GBIT)])
    return format_grid(lines)


def format_headline(report: Json) -> str:
    machine, plan = report["machine"], report["plan"]
    return (f"![The rates in the tables below, as bars]({CHART})\n\n"
            f"Measured on {machine['cpu']} ({machine['cpus']} CPUs), Linux {machine['kernel']}."
            f"\nFigures are medians of {plan['rounds']} samples, unless the method says otherwise."
            f"\n\n{format_summary(report)}")


def with_block(page: str, name: str, content: str) -> str:
    start, end = f"<!-- {name}: written by bench/run --publish -->", "<!-- end -->"
    page, found = re.subn(f"{start}.*?{end}", lambda _: f"{start}\n\n{content}\n\n{end}", page,
                          count=1, flags=re.DOTALL)
    if not found:
        raise LabError(f"{PAGE} has no place for its {name}: add the lines {start} and {end}")
    return page


def publish(report: Json, docs: Path = DOCS) -> None:
    page = (docs / PAGE).read_text()
    page = with_block(page, "headline", format_headline(report))
    page = with_block(page, "tables", "\n\n".join(map(format_section, report["sections"].values())))
    page = with_block(page, "projection", format_projection(report))
    (docs / CHART).write_text(draw_chart(report))
    (docs / PAGE).write_text(page)
