"""``anyio-events models``: the catalogue."""

import sys
from argparse import Namespace

from .. import Model
from ..provider import list_vendors

_HEADINGS = ("model", "context", "output", "$/M in", "$/M out", "images", "reasoning")


def _row(name: str, model: Model) -> tuple[str, ...]:
    prices = model.prices
    return (
        name,
        str(model.context_window or "?"),
        str(model.max_tokens or "?"),
        f"{prices.input:g}" if prices else "?",
        f"{prices.output:g}" if prices else "?",
        {True: "yes", False: "no", None: "?"}[model.images],
        "?" if model.reasoning_levels is None else ",".join(model.reasoning_levels) or "-",
    )


def run(options: Namespace) -> int:
    rows = [
        _row(name, vendor.models()[model_id])
        for vendor in list_vendors()
        for model_id in vendor.models()
        if options.filter.lower() in (name := f"{vendor.name}/{model_id}").lower()
    ]
    if not rows:
        print(f"no model in the catalogue matches {options.filter!r}; an unlisted id still works", file=sys.stderr)
        return 1
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    for row in (_HEADINGS, *rows):
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    return 0
