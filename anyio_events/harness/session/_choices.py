"""Which model a branch goes on with, and what a session has cost. No I/O."""

from itertools import chain
from typing import Any

import attrs

from ...llm import AssistantMessage, Usage
from ._stored_messages import load_usage
from ._tree import Tree


@attrs.frozen
class StoredModel:
    """What a session knows of its model: never an address or a key.

    Attributes:
        provider: The vendor.
        id: The vendor's id of the model.
        custom: Whether it was reached in another way than ``get_model("provider/id")`` would reach it.
    """

    provider: str
    id: str
    custom: bool = False


def model_of(tree: Tree) -> StoredModel | None:
    entries = tree.newest_first()
    for entry in entries:
        if entry.type == "model_change":
            return _chosen(entry.data)
        if entry.loaded and isinstance(reply := entry.message, AssistantMessage) and reply.model:
            # Only the choice that led to a reply says how its model was reached.
            earlier = (each.data for each in entries if each.type == "model_change")
            latest = tree.latest("model_change")
            choices = map(_chosen, chain([latest], earlier) if latest else ())
            same = (each for each in choices if (each.provider, each.id) == (reply.provider, reply.model))
            return next(same, StoredModel(reply.provider, reply.model))
    return None


def _chosen(change: dict[str, Any]) -> StoredModel:
    return StoredModel(change["provider"], change["modelId"], bool(change.get("custom")))


def usage_of(tree: Tree) -> Usage:
    """Our compactions state the total before them, so that nothing behind one has to be loaded."""
    total = Usage()
    for entry in reversed(tree.entries):
        if entry.type in ("compaction", "branch_summary", "usage"):
            data = entry.data
            total += load_usage(data.get("usage"))
            if "usageBefore" in data:
                return total + load_usage(data["usageBefore"])
        elif entry.loaded and isinstance(usage := getattr(entry.message, "usage", None), Usage):
            total += usage
    return total
