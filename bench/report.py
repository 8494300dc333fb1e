"""A run's results as JSON, from which every table and the chart are made."""

import os
import platform
import re
from dataclasses import asdict
from pathlib import Path
from statistics import median

from bench.section import Contender, Row
from lab.gateway import Json


def describe_machine() -> Json:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {"cpu": model[1] if model else platform.machine(), "cpus": os.cpu_count(),
            "kernel": platform.release()}


def describe_contender(row: Row, contender: Contender, role: str) -> Json:
    return {**asdict(contender), "role": role, "median": contender.median,
            "ratio": row.ratio(contender),
            "met": row.meets_target(contender) if role == "subject" else None}


def describe_row(row: Row) -> Json:
    roles = {"subject": row.subjects, "baseline": row.baselines, "other": row.others}
    return {"title": row.title, "link": row.link, "unit": row.unit, "doubt": row.doubt,
            "target": asdict(row.target) if row.target else None,
            "met": all(map(row.meets_target, row.subjects)) if row.target else None,
            "contenders": [describe_contender(row, contender, role)
                           for role, contenders in roles.items() for contender in contenders]}


def format_number(value: float) -> str:
    """Three significant digits or so, without an exponent."""
    size = abs(value)
    decimals = 0 if size >= 1000 or not size else 1 if size >= 10 else 2 if size >= 0.1 else 3
    return f"{value:,.{decimals}f}"


def format_figures(row: Json, contender: Json) -> list[str]:
    """The median and any ratio. A near miss gets more digits, or it would read as its target."""
    figures = [contender[name] for name in ("median", "ratio") if contender[name] is not None]
    texts = list(map(format_number, figures))
    if contender["met"] is False and texts[-1] == format_number(row["target"]["bound"]):
        texts[-1] = f"{figures[-1]:,.5g}"
    return [*texts, ""][:2]


def format_verdict(row: Json, met: bool | None) -> str:
    if not (target := row["target"]) or met is None:
        return ""
    return f"{'≤' if target['is_ceiling'] else '≥'} {target['bound']:,g}: " + (
        "MISSED" if not met else "NOT SHOWN" if row["doubt"] else "met")


def format_grid(lines: list[list[str]]) -> str:
    """A Markdown table that also reads well in a terminal. Columns without a value are left out."""
    columns = [column for column in zip(*lines) if any(column[1:])]
    padded = []
    for number, column in enumerate(columns):
        width = max(map(len, column))
        cells = [cell.rjust(width) if number else cell.ljust(width) for cell in column]
        padded.append([cells[0], "-" * (width - 1) + (":" if number else "-"), *cells[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded))


def format_row(row: Json) -> str:
    headings = list(dict.fromkeys(name for each in row["contenders"] for name in each["details"]))
    lines = [[f"{row['title']} ({row['link']})", row["unit"], "ratio", "target", *headings]]
    for each in row["contenders"]:
        lines.append([each["name"] + (" †" if each["generator_limited"] else ""),
                      *format_figures(row, each), format_verdict(row, each["met"]),
                      *(format_number(median(each["details"][name]))
                        if name in each["details"] else "" for name in headings)])
    return format_grid(lines) + (f"\n\nThis proves little: {row['doubt']}." if row["doubt"] else "")


def format_section(section: Json) -> str:
    parts = [f"### {section['title']}", *map(format_row, section["rows"])]
    if any(each["generator_limited"] for row in section["rows"] for each in row["contenders"]):
        parts.append("† The generator, and not the server, set this line's pace.")
    if section["error"]:
        parts.append(f"FAILED: {section['error']}")
    return "\n\n".join(parts)


def rows_of(report: Json) -> list[Json]:
    return [row for section in report["sections"].values() for row in section["rows"]]


def format_summary(report: Json) -> str:
    judged = [row for row in rows_of(report) if row["target"]]
    short = [f"- {row['title']} ({row['link']}): {'not shown' if row['met'] else 'missed'}"
             for row in judged if not row["met"] or row["doubt"]]
    count = f"{len(judged) - len(short)} of {len(judged)} targets are met."
    return "\n".join([f"{count} The others:\n", *short]) if short else count
