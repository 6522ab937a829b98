"""From a store's lines to a tree, or to an error that names the line. Every line is checked. No I/O."""

import json
from collections.abc import Iterable

from ._entries import Entry, checked_header, has_more_json, read_entry
from ._store import Outline, SessionError
from ._tree import Tree


def read_tree(lines: Iterable[bytes | Outline], source: object) -> Tree | None:
    """The tree, or None if there is not even a header yet."""
    tree = None
    for number, line in enumerate(lines, 1):
        if isinstance(line, bytes) and not line:
            continue
        try:
            if tree is None:
                tree = Tree(checked_header(line if isinstance(line, bytes) else b"{}"))
            elif isinstance(line, Outline):
                tree.add(Entry("message", line.id, line.parent_id))
            else:
                tree.add(*read_entry(line))
        except (ValueError, RecursionError) as error:
            what = "is not the header of a session" if tree is None else "is damaged"
            raise SessionError(f"{source}: line {number} {what}: {_reason(error)}") from None
    return tree


def fill_in(tree: Tree, start: int, lines: Iterable[bytes], source: object) -> None:
    """Load the entries that were only outlined, from the ``lines`` of the entries from index ``start`` on."""
    for index, line in enumerate(lines, start):
        if not tree.entries[index].loaded:
            try:
                tree.entries[index], _ = read_entry(line)
            except (ValueError, RecursionError) as error:
                raise SessionError(f"{source}: line {index + 2} is damaged: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    if has_more_json(error):
        return "more follows its JSON; each entry needs a line of its own, ending in LF or CRLF"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}: column {error.colno})"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
