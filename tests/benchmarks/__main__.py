"""Measure anyio-events beside its peers, and say which targets it meets. It needs Linux, and prints Markdown."""

import argparse
import os
import platform
import re
import subprocess
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

from . import workloads
from .aborts import aborts
from .growth import interfaces
from .lab import HAS_PI, module, open_lab
from .report import Report
from .startup import startup

_PACKAGES = "anyio", "trio", "anthropic", "openai", "google-genai", "boto3", "aiohttp", "pydantic-ai-slim", "baml-py"
_PAGE = Path(__file__).parents[2] / "docs/performance.md"


def sessions(lab, report):
    """Opening a long session, and appending to it."""
    report.section("Sessions", subprocess.check_output(module("sessions"), text=True))


def serving(lab, report):
    """A web worker's cost for each delta, and the delays of a chat."""
    report.section("Serving", subprocess.check_output(module("serving"), text=True))


WORKLOADS = {each.__name__: each for each in (*workloads.ALL, startup, interfaces, aborts, sessions, serving)}


def _machine():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    processor = named[1] if named else platform.machine()
    return f"Measured on {os.cpu_count()} cores of {processor}, with Python {platform.python_version()}, {versions}."


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12}{workload.__doc__}" for name, workload in WORKLOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="take few samples, for a first look")
    parser.add_argument("--write", action="store_true", help="put the tables and the chart in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()!r}; use some of {', '.join(WORKLOADS)}")

    report = Report()
    report.section("Machine", _machine())
    if not HAS_PI:
        print("Going on without pi: it needs node, and pi-ai installed in the folder ANYIO_EVENTS_PI_DIR.")
    with open_lab(arguments.quick) as lab:
        for name in arguments.workloads or WORKLOADS:
            start = time.monotonic()
            try:
                WORKLOADS[name](lab, report)
            except Exception:  # The other workloads' figures are still worth having.
                traceback.print_exc()
                report.failed.append(name)
            print(f"\n({name} took {time.monotonic() - start:.0f} seconds)")
    if arguments.write and arguments.workloads:  # before the summary, which is true only of a whole run
        report.write_into(_PAGE)
    if report.ratios:
        report.summarize()
    if arguments.write and not arguments.workloads:
        report.write_into(_PAGE)
        if report.bars:
            from .chart import draw

            draw(report.bars, _PAGE.with_suffix(".svg"))
    if report.failed:
        sys.exit(f"These workloads failed: {', '.join(report.failed)}.")


if __name__ == "__main__":
    main()
