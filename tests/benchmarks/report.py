"""Tables in Markdown, the targets that a run met or missed, and putting both into the manual."""

import re
from typing import NamedTuple

from .lab import OURS, TRIO


class Target(NamedTuple):
    """A bound on a ratio, which holds for each of a workload's cases."""

    workload: str
    bound: float
    at_most: bool = False

    def is_met_by(self, ratio):
        return ratio <= self.bound if self.at_most else ratio >= self.bound


_TRIO = Target("Our cost on trio over that on asyncio, in all of these", 1.25, at_most=True)


def figure(value):
    if isinstance(value, str):
        return value
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _markdown(columns, rows):
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *([*map(figure, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Report:
    def __init__(self):
        self.ratios = {}  # by target, and then by case
        self.bars = {}  # for the chart: by label, the peer's cost over ours
        self.failed = []  # the names of workloads
        self._sections = {}

    def check(self, target, case, ratio):
        self.ratios.setdefault(target, {})[case] = ratio

    def check_trio(self, case, row):
        self.check(_TRIO, case, row[TRIO] / row[OURS])

    def section(self, title, text):
        self._sections[title] = text.strip()
        print(f"\n### {title}\n\n{text.strip()}", flush=True)

    def table(self, title, rows):
        """``rows`` has, by label, a figure for each contender."""
        names = list(dict.fromkeys(name for row in rows.values() for name in row))
        self.section(title, _markdown(["", *names], [[label, *map(row.get, names)] for label, row in rows.items()]))

    def summarize(self):
        rows, misses = [], [f"- The workload `{name}` failed to run." for name in self.failed]
        for target, ratios in sorted(self.ratios.items(), key=lambda item: item[0] == _TRIO):
            bound = f"{'at most' if target.at_most else 'at least'} {target.bound:.3g}×"
            ends = sorted({min(ratios.values()), max(ratios.values())})
            shown = [f"{figure(end)}×" if target.is_met_by(end) else f"**{figure(end)}×**" for end in ends]
            rows.append([target.workload, bound, " to ".join(shown)])
            if missed := [f"{case} ({figure(each)}×)" for case, each in ratios.items() if not target.is_met_by(each)]:
                misses.append(f"- {target.workload}: {'; '.join(missed)}.")
        self.section("Targets", _markdown(["Workload", "Target", "Measured"], rows))
        self.section("Missed", "\n".join(misses) or "Every target that was measured was met.")

    def write_into(self, page):
        """Replace what stands between ``<!-- TITLE -->`` and ``<!-- end -->`` with this run's section of that title."""

        def replacement(match):
            text = self._sections.get(match[1])
            return match[0] if text is None else f"<!-- {match[1]} -->\n\n{text}\n\n<!-- end -->"

        text = page.read_text(encoding="utf-8")
        page.write_text(re.sub(r"(?s)<!-- ([^\n]+?) -->.*?<!-- end -->", replacement, text), encoding="utf-8")
