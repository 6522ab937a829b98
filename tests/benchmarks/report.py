"""Tables in Markdown, and the targets that a run met or missed."""

from typing import NamedTuple

from .lab import OURS, TRIO


class Target(NamedTuple):
    workload: str
    measure: str
    ratio: float
    bound: float
    at_most: bool

    @property
    def met(self):
        return self.ratio <= self.bound if self.at_most else self.ratio >= self.bound


def figure(value):
    if isinstance(value, str):
        return value
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def print_table(title, columns, rows):
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *([*map(figure, row)] for row in rows)]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


class Report:
    def __init__(self):
        self.targets = []
        self.bars = {}  # for the chart: by workload, our cost and the fastest Python peer's

    def at_least(self, workload, measure, ratio, bound):
        self.targets.append(Target(workload, measure, ratio, bound, False))

    def at_most(self, workload, measure, ratio, bound):
        self.targets.append(Target(workload, measure, ratio, bound, True))

    def trio(self, workload, row):
        self.at_most(workload, "trio / asyncio", row[TRIO] / row[OURS], 1.25)

    def table(self, title, rows):
        """``rows`` has, by label, a figure for each contender."""
        names = list(dict.fromkeys(name for row in rows.values() for name in row))
        print_table(title, ["", *names], [[label, *map(row.get, names)] for label, row in rows.items()])

    def print_targets(self):
        rows = [
            [
                target.workload,
                target.measure,
                target.ratio,
                f"{'≤' if target.at_most else '≥'} {target.bound:.3g}",
                "met" if target.met else "MISSED",
            ]
            for target in self.targets
        ]
        print_table("Targets", ["Workload", "Ratio", "Measured", "Target", ""], rows)
        print(f"\n{sum(target.met for target in self.targets)} of {len(self.targets)} targets met.")
