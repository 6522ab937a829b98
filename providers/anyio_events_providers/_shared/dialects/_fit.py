"""From the plain form of a schema to a dialect."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from anyio_events import ReplyError
from anyio_events.provider import encode_json

from ._constrained import can_constrain
from ._dialect import Dialect
from ._nodes import DEFS, Node, describe, followed, json_text, merged, reached, recursive, with_children, without
from ._plain import plain_parts
from ._root import as_one_object

#: Inlining can grow a schema exponentially. If it would copy more JSON than this, the references are kept.
_MAX_INLINED_CHARACTERS = 500_000


def fit_tool(parameters: Mapping[str, Any], dialect: Dialect) -> Node:
    """A tool's parameters in ``dialect``, with a plain object at the root."""
    return _fit(parameters, dialect, object_root=True)


def fit_output(schema: Mapping[str, Any], dialect: Dialect) -> Node | None:
    """An output schema in ``dialect``, or None if the dialect is constrained and can't express it."""
    fitted: Node | None = msgspec.json.decode(_fitted_output(encode_json(schema), dialect))
    return fitted


@lru_cache(maxsize=64)
def _fitted_output(schema: bytes, dialect: Dialect) -> bytes:
    """The same schema comes with every request. Both are kept as JSON, which nobody can change."""
    fitted = _fit(msgspec.json.decode(schema), dialect, object_root=False)
    return encode_json(fitted if not dialect.constrained or can_constrain(fitted, dialect) else None)


def in_words(schema: Mapping[str, Any]) -> str:
    """The instruction that asks for a schema in the prompt."""
    return f"Answer with JSON alone, without a code fence. It must follow this JSON Schema:\n{json_text(schema)}"


def _fit(schema: Mapping[str, Any], dialect: Dialect, *, object_root: bool) -> Node:
    def in_dialect(node: Any) -> Any:
        return with_children(_in_dialect(node, dialect), in_dialect) if isinstance(node, dict) else node

    try:
        parts = plain_parts(schema)
        parts["#"] = followed(parts["#"], parts)
        if dialect.inline_references:
            parts = _inlined(parts)
        if object_root:
            parts["#"] = as_one_object(parts["#"], parts)
        parts = {reference: in_dialect(part) for reference, part in parts.items()}
    except RecursionError:
        raise ReplyError("a JSON Schema in the request is nested too deeply", "invalid_request") from None
    root: Node = parts["#"]
    used = reached(root, parts) - {"#"}
    definitions = {reference.removeprefix(DEFS): part for reference, part in parts.items() if reference in used}
    return {**root, "$defs": definitions} if definitions else root


def _inlined(parts: dict[str, Any]) -> dict[str, Any]:
    """The root and the recursive parts, with the others copied into them. If that is too much, all the parts."""
    kept = recursive(parts) | {"#"}
    sizes = {reference: len(json_text(part)) for reference, part in parts.items()}
    room = _MAX_INLINED_CHARACTERS

    def inline(node: Any) -> Any:
        nonlocal room
        if not isinstance(node, dict):
            return node
        if node.get("$ref", "#") in kept:
            return with_children(without(node, "discriminator"), inline)  # it names definitions that are now gone
        room -= sizes[node["$ref"]]
        if room < 0:
            raise OverflowError
        return inline(merged(parts[node["$ref"]], without(node, "$ref")))

    try:
        return {reference: inline(part) for reference, part in parts.items() if reference in kept}
    except OverflowError, RecursionError:
        return parts


def _in_dialect(given: Node, dialect: Dialect) -> Node:
    """One schema, without its children's changes, in ``dialect``."""
    node = dict(given)
    refused = [name for name in node if name in dialect.described]
    if dialect.formats is not None and "format" in node and str(node["format"]) not in dialect.formats:
        refused.append("format")
    if not dialect.any_pattern:
        if not _is_plain_pattern(str(node.get("pattern", ""))):
            refused.append("pattern")
        if not all(map(_is_plain_pattern, node.get("patternProperties", ()))):
            refused += ["patternProperties", "additionalProperties"]
    describe(node, refused)
    if not dialect.const and "const" in node:
        node["enum"] = [node.pop("const")]
    if dialect.constrained:
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        if "properties" in node:
            node.setdefault("additionalProperties", False)
        elif node.get("additionalProperties") is False:
            node["properties"] = {}
        if dialect.all_required and "properties" in node:
            node["required"] = [*dict.fromkeys([*node["properties"], *node.get("required", ())])]
    if dialect.lone_references and "$ref" in node and len(node) > 1 and "anyOf" not in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


# Look-around, named groups and flags; back-references, Unicode classes and Python's own anchors; and what Python warns
# may become set operations.
_EXTENSIONS = r"\(\?[^:]|\\[1-9kpPAZ]|\[\[|--|&&|~~|\|\|"
_POSSESSIVE = r"[+*?}]\+"  # outside a set of characters


def _is_plain_pattern(pattern: str) -> bool:
    """Whether all the regular expression engines that vendors use will take it."""
    unescaped = re.sub(r"\\[\\(\[|+*?}-]", "_", pattern)
    if re.search(_EXTENSIONS, unescaped) or re.search(_POSSESSIVE, re.sub(r"\[[^\[\]]*\]", "_", unescaped)):
        return False
    try:
        re.compile(pattern)
    except re.error, OverflowError:
        return False
    return True
