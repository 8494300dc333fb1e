"""Draws a report as an SVG: a panel of bars for each comparison."""

from dataclasses import dataclass
from html import escape

from bench.report import format_number, rows_of
from lab.gateway import Json

COLUMNS = 2
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH = 470, 215, 165
HEADING_HEIGHT, LINE_HEIGHT, MARGIN = 46, 22, 16
OURS, THEIRS, INK, FAINT_INK = "#1f6feb", "#9aa4af", "#1f2328", "#59636e"


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    is_ours: bool
    is_marked: bool

    @classmethod
    def of(cls, contender: Json, label: str = "") -> "Bar":
        return cls(label or contender["name"], contender["median"], contender["role"] == "subject",
                   contender["generator_limited"])


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    bars: list[Bar]


def memif_panel(rows: list[Json]) -> Panel:
    """The rows share their baseline, so each is one bar."""
    bars = [Bar.of(row["contenders"][0], row["title"]) for row in rows]
    return Panel("Packets handled", "packets/s on memif, which is not a NIC",
                 [*bars, Bar.of(rows[0]["contenders"][1])])


def choose_panels(report: Json) -> list[Panel]:
    """The packet rates on memif, and every comparison with the peers in which more is better."""
    rates = [row for row in rows_of(report) if row["target"] and not row["target"]["is_ceiling"]]
    memif = [row for row in rates if (row["link"], row["unit"]) == ("memif", "packets/s")]
    veth = [Panel(row["title"], f"{row['unit']} on veth", list(map(Bar.of, row["contenders"])))
            for row in rates if any(each["name"] == "nginx" for each in row["contenders"])]
    return [memif_panel(memif), *veth] if memif else veth


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_panel(panel: Panel, left: int, top: int) -> list[str]:
    shapes = [text(left, top + 14, panel.title, 'font-size="14" font-weight="bold"'),
              text(left, top + 32, panel.caption, f'fill="{FAINT_INK}"')]
    longest = max(bar.value for bar in panel.bars) or 1
    for number, bar in enumerate(panel.bars):
        x, y = left + LABEL_WIDTH, top + HEADING_HEIGHT + number * LINE_HEIGHT
        width = BAR_WIDTH * bar.value / longest
        shapes += [text(x - 8, y + 12, bar.label, 'text-anchor="end"'),
                   f'<rect x="{x}" y="{y}" width="{width:.1f}" height="16"'
                   f' fill="{OURS if bar.is_ours else THEIRS}"/>',
                   text(x + width + 6, y + 12, format_number(bar.value) + " †" * bar.is_marked)]
    return shapes


def draw_chart(report: Json) -> str:
    panels = choose_panels(report)
    shapes, top = [], MARGIN
    for first in range(0, len(panels), COLUMNS):
        abreast = panels[first:first + COLUMNS]
        for column, panel in enumerate(abreast):
            shapes += draw_panel(panel, MARGIN + column * PANEL_WIDTH, top)
        top += HEADING_HEIGHT + LINE_HEIGHT * max(len(panel.bars) for panel in abreast) + MARGIN
    shapes.append(text(MARGIN, top + 10, f"One core of {report['machine']['cpu']}; longer is"
                       " better. † The generator was the limit.", f'fill="{FAINT_INK}"'))
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, top + 10 + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>", ""])
