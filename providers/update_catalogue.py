"""Write the model catalogue again, and list where a second source disagrees with it: ``nox -s catalogue``.

The first source is the data that pi-ai publishes. With no argument, its newest release is fetched with npm; given the
path of a release's tarball, that is read. The second is the table in LiteLLM, which must be installed.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catalogue_sources import litellm
from catalogue_sources.entries import VENDORS, Entry, files, prices, search_price, to_entry

Catalogues = dict[str, dict[str, Entry]]

SOURCE = "@earendil-works/pi-ai"
CATALOGUE = Path(__file__).parent / "anyio_events_providers" / "_catalogue"
# These can't be reached by a streamed request on our wires.
NOT_STREAMED = r":batch$|^deep-research"
# pi has no data for these hosts. They serve Anthropic's models under Anthropic's ids.
CLAUDE_HOSTS = ("anthropic-vertex", "anthropic-foundry")


def read_pi(tarball: Path) -> tuple[Catalogues, str, str]:
    """Each vendor's models as pi describes them, pi's version, and the date of its data."""
    with tarfile.open(tarball) as archive:

        def read(name: str) -> Any:
            return json.load(archive.extractfile(f"package/{name}") or sys.exit(f"{name} is not a file"))

        described: Catalogues = {vendor: {} for vendor in CLAUDE_HOSTS}
        for vendor in VENDORS.keys() - CLAUDE_HOSTS:
            described[vendor] = {
                source["id"]: source
                for models in read(f"dist/providers/data/{vendor}.json").values()
                for source in models.values()
                if source["type"] == "chat" and not re.search(NOT_STREAMED, source["id"])
            }
            if not described[vendor]:
                raise SystemExit(f"{SOURCE} lists no model for {vendor}; has its format changed?")
        made = read("dist/providers/data/.manifest.json")["generatedAt"]
        return described, read("package.json")["version"], made[:10]


def merge(described: Catalogues, made: str, table: litellm.Table) -> Catalogues:
    """pi's models, then those that only the table has, and the prices that have changed since pi's data was made."""
    catalogues: Catalogues = {}
    for vendor in VENDORS:
        sources = {source["id"]: source for source in table.wanted(vendor)} | described[vendor]
        if vendor in CLAUDE_HOSTS:
            # They list a new Claude some weeks after Anthropic does. All but its price there is known already.
            undated = {name: source for name, source in described["anthropic"].items() if not name[-8:].isdigit()}
            sources = {name: {**source, "cost": {}} for name, source in undated.items()} | sources
        catalogues[vendor] = {model_id: to_entry(vendor, source) for model_id, source in sources.items()}
        for model_id, entry in catalogues[vendor].items():
            row = table.row(vendor, model_id)
            if row.get("repriced", "") > made or (row and not entry["prices"]):
                entry["prices"] = prices(litellm.cost(row), model_id)
            entry["files"] = files(vendor, model_id, row)
            if entry["prices"] and (price := search_price(vendor, row)):
                entry["prices"]["searches"] = price
    borrow_from_makers(catalogues)
    return catalogues


def borrow_from_makers(catalogues: Catalogues) -> None:
    """The sources know less of a model on a cloud than of the same model at its maker's."""
    for vendor in ("amazon-bedrock", *CLAUDE_HOSTS):
        for model_id, entry in catalogues[vendor].items():
            for maker in ("anthropic", "openai"):
                if original := catalogues[maker].get(re.sub(rf"^(.*\.)?{maker}\.|-v\d(:\d)?$", "", model_id)):
                    entry["reasoning_levels"] = original["reasoning_levels"]
    for model_id, entry in catalogues["google-vertex"].items():
        theirs, ours = catalogues["google"].get(model_id, {}).get("prices"), entry["prices"]
        if theirs and ours and ours.items() <= theirs.items():
            entry["prices"] = theirs  # with their tiers
    # pi leaves out Gemini 2.5 on Vertex, for which the wire's defaults are wrong.
    for model_id, entry in catalogues["google"].items():
        if model_id.startswith("gemini-2.5"):
            quirks = {name: value for name, value in entry["quirks"].items() if name != "smallest_thinking_budget"}
            catalogues["google-vertex"].setdefault(model_id, {**entry, "prices": None, "quirks": quirks})


def add_retired_claudes(described: Catalogues, table: litellm.Table) -> None:
    """Gateways still serve the Claudes that Anthropic has retired, and an unlisted id is taken for a newer one."""
    on_bedrock = {source["id"]: source for source in table.wanted("amazon-bedrock")} | described["amazon-bedrock"]
    # The sort puts the global profiles first, whose prices are Anthropic's own.
    for model_id in sorted(on_bedrock, key=lambda each: not each.startswith("global.")):
        if dated := re.search(r"anthropic\.((claude-.*)-\d{8})-v", model_id):
            for name in dated.groups():
                described["anthropic"].setdefault(name, {**on_bedrock[model_id], "id": name})


def compare(catalogues: Catalogues, table: litellm.Table) -> Iterator[str]:
    """A line for each model on which the table disagrees, and one for each vendor on how many it knows."""
    for vendor, entries in catalogues.items():
        rows = {model_id: row for model_id in sorted(entries) if (row := table.row(vendor, model_id))}
        yield f"{vendor}: the second source has {len(rows)} of our {len(entries)} models"
        for model_id, row in rows.items():
            if found := "; ".join(litellm.differences(entries[model_id], row)):
                yield f"  {vendor}/{model_id}: {found}"


def render(entries: dict[str, Entry]) -> str:
    """One model a line, so that a diff says which changed."""
    lines = []
    for model_id, entry in sorted(entries.items()):
        known = {name: value for name, value in entry.items() if value not in (None, {})}
        lines.append(f"{json.dumps(model_id)}:{json.dumps(known, separators=(',', ':'))}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def update(tarball: Path) -> None:
    described, pi_version, made = read_pi(tarball)
    table = litellm.Table.installed()
    add_retired_claudes(described, table)
    catalogues = merge(described, made, table)
    for vendor, entries in catalogues.items():
        (CATALOGUE / f"{vendor}.json").write_text(render(entries), encoding="utf-8", newline="\n")
    notice = CATALOGUE / "NOTICE.md"
    sources = f"Sources: `{SOURCE}` {pi_version}, whose data is dated {made}, and `litellm` {version('litellm')}."
    notice.write_text(re.sub(r"(?m)^Sources: .*", sources, notice.read_text("utf-8")), encoding="utf-8", newline="\n")
    print(*compare(catalogues, table), sep="\n")
    print(f"{sum(map(len, catalogues.values()))} models of {len(catalogues)} vendors. {sources}")


def main() -> None:
    if len(sys.argv) > 1:
        return update(Path(sys.argv[1]))
    npm = shutil.which("npm") or sys.exit(f"install npm, or give the path of a tarball of {SOURCE}")
    with tempfile.TemporaryDirectory() as folder:
        # Without the tag, npm picks the newest release that this Node could run.
        subprocess.run([npm, "pack", "--silent", "--ignore-scripts", f"{SOURCE}@latest"], cwd=folder, check=True)
        return update(next(Path(folder).glob("*.tgz")))


if __name__ == "__main__":
    main()
