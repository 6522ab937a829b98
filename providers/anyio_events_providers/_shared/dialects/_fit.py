"""From the plain form of a schema to a dialect."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import msgspec

from anyio_events.provider import encode_json

from ._constrained import can_constrain
from ._dialect import Dialect
from ._nodes import (
    DEFS,
    UNIONS,
    Node,
    any_of,
    describe,
    json_text,
    merged,
    reached,
    recursive,
    references,
    with_children,
    without,
)
from ._plain import plain_parts

#: Inlining can grow a schema exponentially. Past this many schemas in one, its references are kept.
_MAX_INLINED = 5000
_NOT_AT_ROOT = (*UNIONS, "enum", "const", "not")


def fit_tool(parameters: Mapping[str, Any], dialect: Dialect) -> Node:
    """A tool's parameters in ``dialect``. Every API wants a plain object at the root, so a union there is merged."""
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
    parts = plain_parts(schema)
    parts["#"] = _followed(parts["#"], parts)
    if dialect.inline_references:
        parts = _inlined(parts)
    if object_root:
        parts["#"] = _as_one_object(parts["#"], parts)

    def in_dialect(node: Any) -> Any:
        return with_children(_in_dialect(node, dialect), in_dialect) if isinstance(node, dict) else node

    root: Node = in_dialect(parts["#"])
    used = reached("#", {reference: references(part) for reference, part in parts.items()}) - {"#"}
    definitions = {ref.removeprefix(DEFS): in_dialect(part) for ref, part in parts.items() if ref in used}
    return {**root, "$defs": definitions} if definitions else root


def _inlined(parts: dict[str, Any]) -> dict[str, Any]:
    kept = recursive(parts) | {"#"}
    room = _MAX_INLINED

    def inline(node: Any) -> Any:
        nonlocal room
        if not isinstance(node, dict):
            return node
        room -= 1
        if room < 0:
            raise RecursionError
        if node.get("$ref", "#") in kept:
            return with_children(node, inline)
        return inline(merged(parts[node["$ref"]], without(node, "$ref")))

    try:
        return {reference: inline(part) for reference, part in parts.items() if reference in kept}
    except RecursionError:
        return parts


def _followed(node: Node, parts: Mapping[str, Any]) -> Node:
    """``node``, with what it refers to in place of its reference."""
    seen = set()
    while "$ref" in node:
        reference, node = node["$ref"], without(node, "$ref")
        if reference not in seen:
            seen.add(reference)
            node = merged(parts[reference], node)
    return node


def _as_one_object(node: Node, parts: Mapping[str, Any], depth: int = 0) -> Node:
    """An object with the properties of all the variants of ``node``. The description tells how they combine."""
    node = dict(node)
    plain: Node = {"type": "object", "properties": {}}
    for union in UNIONS:
        if not isinstance(node.get(union), list) or depth > 3:  # a variant may refer to the union itself
            continue
        node[union] = [_followed(each, parts) for each in node[union] if isinstance(each, dict)]
        variants = [_as_one_object(each, parts, depth + 1) for each in node[union]]
        choices: dict[str, list[Any]] = {}
        for variant in variants:
            for name, value in variant["properties"].items():
                choices.setdefault(name, []).append(value)
        plain["properties"] |= {name: any_of(values) for name, values in choices.items()}
        required = [set(variant.get("required", ())) for variant in variants] or [set()]
        if always := reduce(set.union if union == "allOf" else set.intersection, required):
            plain["required"] = sorted({*always, *plain.get("required", ())})
    describe(node, [name for name in _NOT_AT_ROOT if name in node])
    return merged(plain, {**node, "type": "object"})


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


# Look-around, named groups, flags, back-references, Unicode classes, and what Python warns may become set operations.
_EXTENSIONS = r"\(\?[^:]|\\[1-9kpP]|\[\[|--|&&|~~|\|\|"


def _is_plain_pattern(pattern: str) -> bool:
    """Whether all the regular expression engines that vendors use will take it."""
    if re.search(_EXTENSIONS, re.sub(r"\\[\\(\[|-]", "_", pattern)):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
