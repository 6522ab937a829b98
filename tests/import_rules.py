"""The rules for imports that import-linter can't express. ``nox -s lint`` runs this module.

- A package takes from another only what that one's ``__init__`` exports.
- No modules import each other in a circle, even inside a function or for type checkers alone.
- Only ``core`` and the transport's socket module know trio from asyncio.
"""

import ast
import graphlib
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The testing kit stops streams with asyncio's own Task.cancel(), to check that they survive it.
KNOW_THE_BACK_ENDS = ("anyio_events.core.", "anyio_events.http._watcher", "anyio_events.testing._stopping")
INSIDE_THE_TOKEN = ("native_token", "backend_class")
FOR_PROVIDERS = ("anyio_events", "anyio_events.provider")


def read_modules():
    """The source of each module, by name. A package's name ends in ``.__init__``."""
    return {
        ".".join(file.relative_to(folder.parent).with_suffix("").parts): file.read_text(encoding="utf-8")
        for folder in (ROOT / "anyio_events", ROOT / "providers" / "anyio_events_providers")
        for file in sorted(folder.rglob("*.py"))
    }


def imports_of(module, tree):
    """Pairs of a module and the name taken from it, which is None for ``import module``."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")[: -node.level] if node.level else []
            yield from ((".".join([*base, *filter(None, [node.module])]), alias.name) for alias in node.names)


def exports_of(tree):
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    return []


def package_of(module):
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] == "anyio_events" else parts[0]


def find_faults(sources):
    trees = {module: ast.parse(source) for module, source in sources.items()}
    graph = {module: set() for module in trees}
    for module, tree in trees.items():
        knows_back_ends = module.startswith(KNOW_THE_BACK_ENDS)
        if not knows_back_ends and any(getattr(node, "attr", None) in INSIDE_THE_TOKEN for node in ast.walk(tree)):
            yield f"{module} looks inside anyio's event loop token"
        for source, name in imports_of(module, tree):
            if source.partition(".")[0] in ("asyncio", "trio", "sniffio") and not knows_back_ends:
                yield f"{module} imports {source}"
            target = next((each for each in (f"{source}.{name}", source, f"{source}.__init__") if each in trees), None)
            if target is None:
                continue
            # The top package names the wires' options for type checkers, and loads them only when asked.
            if package_of(module) != "anyio_events.__init__" or not source.startswith("anyio_events_providers"):
                graph[module].add(target)
            if package_of(target) == package_of(module) or target == "anyio_events._version":
                continue
            if "._" in source or name not in exports_of(trees[target]):
                yield f"{module} takes {name} from {source}, which doesn't export it"
            elif package_of(module) == "anyio_events_providers" and source not in FOR_PROVIDERS:
                yield f"{module} imports {source}, which isn't for providers"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"these import each other in a circle: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_modules())) or 0)
