"""Measure anyio-events beside its peers, and say which targets it meets. It needs Linux, and prints Markdown."""

import argparse
import os
import platform
import subprocess
from importlib.metadata import version

from . import workloads
from .aborts import aborts
from .chart import draw
from .growth import interfaces
from .lab import HAS_PI, module, open_lab
from .report import Report
from .startup import startup

_PACKAGES = (
    "anyio-events",
    "anyio",
    "trio",
    "anthropic",
    "openai",
    "google-genai",
    "boto3",
    "aiohttp",
    "pydantic-ai-slim",
)


def sessions(lab, report):
    """Opening a long session, and appending to it, beside pi's harness."""
    if HAS_PI:
        print("\n### Sessions\n", flush=True)
        subprocess.run(module("sessions"), check=True)


WORKLOADS = {workload.__name__: workload for workload in (*workloads.ALL, startup, interfaces, aborts, sessions)}


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12}{workload.__doc__}" for name, workload in WORKLOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the ratios there")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()!r}; use some of {', '.join(WORKLOADS)}")

    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in _PACKAGES))
    if not HAS_PI:
        print("Going on without pi: it needs node, and pi-ai installed in the folder ANYIO_EVENTS_PI_DIR.")
    report = Report()
    with open_lab() as lab:
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](lab, report)
    if report.targets:
        report.print_targets()
    if arguments.chart and report.bars:
        draw(report.bars, arguments.chart)


if __name__ == "__main__":
    main()
