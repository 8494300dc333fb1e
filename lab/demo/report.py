"""Shows the sale as it runs, and then its funnel as three witnesses counted it."""

import sys
from dataclasses import dataclass

from lab.demo.crowd import OUTCOMES, Tally
from lab.gateway import Json

KINDS = ("buyers", "bots", "blacklisted")
BAR_WIDTH = 30


def total(tally: Tally, *outcomes: str, kind: str | None = None) -> int:
    return sum(count for (own_kind, outcome), count in tally.items()
               if kind in (None, own_kind) and (not outcomes or outcome in outcomes))


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each tenth."""

    def __init__(self, planned: int, stock: int) -> None:
        self._planned = planned
        self._stock = stock
        self._live = sys.stdout.isatty()
        self._shown = 0

    def show(self, tally: Tally) -> None:
        done = tally.total()
        step = done * (100 if self._live else 10) // self._planned
        if step > self._shown:
            self._shown = step
            bar = ("#" * (done * BAR_WIDTH // self._planned)).ljust(BAR_WIDTH, ".")
            line = f"  [{bar}] {done:6,} requests, {total(tally, 'sold'):3} of {self._stock} sold"
            rewritten = self._live and done < self._planned
            print(line, end="\r" if rewritten else "\n", flush=True)


@dataclass
class Funnel:
    tally: Tally  # what the clients were told
    stats: Json  # what Rushgate counted
    shop_requests: int
    shop_orders: int

    def rows(self) -> list[tuple[str, tuple[str, ...], int | None, int | None]]:
        """Each with the clients' outcomes that it covers, Rushgate's count and the shop's."""
        verdicts, dropped = self.stats["requests"], self.stats["drops"]["blacklisted"]
        return [
            ("offered", (), sum(verdicts.values()) + dropped, None),
            ("dropped", ("dropped",), dropped, None),
            ("limited", ("limited",), verdicts["rate_limited"], None),
            ("sold out", ("sold out",), verdicts["sold_out"], None),
            ("reached the shop", ("sold", "too late"), verdicts["admitted"], self.shop_requests),
            ("sold", ("sold",), None, self.shop_orders),
        ]

    def show(self) -> None:
        def print_row(name: str, *cells: str) -> None:
            widths = (8, 7, 12, 8, 7, 11, 6)
            print(f"  {name:16}{''.join(map(str.rjust, cells, widths))}".rstrip())

        print(f"\n{'as the clients saw it':>49}{'as counted by':>28}")
        print_row("", *KINDS, "all", "", "Rushgate", "shop")
        for name, outcomes, by_gateway, by_shop in self.rows():
            seen = total(self.tally, *outcomes)
            print_row(name, *(f"{total(self.tally, *outcomes, kind=kind):,}" for kind in KINDS),
                      f"{seen:,}", f"{seen / self.tally.total():.1%}",
                      *("" if count is None else f"{count:,}" for count in (by_gateway, by_shop)))
        print()

    def discrepancies(self) -> list[str]:
        found = [f"{count} requests from {kind} ended with: {outcome}"
                 for (kind, outcome), count in self.tally.items()
                 if outcome not in (["dropped"] if kind == "blacklisted" else OUTCOMES.values())]
        for name, outcomes, by_gateway, by_shop in self.rows()[1:]:
            seen = total(self.tally, *outcomes)
            for witness, count in ("Rushgate", by_gateway), ("the shop", by_shop):
                # Rushgate drops frames, and a client that stalls may send its SYN again.
                if count is not None and (count < seen if name == "dropped" else count != seen):
                    found.append(f"{name}: the clients saw {seen}, {witness} counted {count}")
        return found
