"""Every API wants a plain object at the root of a tool's schema, so a union there is merged into one."""

from collections.abc import Mapping
from typing import Any

import attrs

from ._nodes import UNIONS, Node, any_of, describe, followed, json_text, merged

_NOT_AT_ROOT = (*UNIONS, "enum", "const", "not")


def as_one_object(root: Node, parts: Mapping[str, Any]) -> Node:
    """An object with the properties of all the variants of ``root``. The description tells how they combine."""
    fields = _fields(root, parts, {"#": None})
    properties = {name: any_of([*forms.values()]) for name, forms in fields.forms.items()}
    plain: Node = {"type": "object", "properties": properties}
    if fields.required - {*root.get("required", ())}:
        plain["required"] = sorted(fields.required)
    unions = {union: [followed(each, parts) for each in _variants(root, union)] for union in UNIONS if union in root}
    root = root | unions
    describe(root, [name for name in _NOT_AT_ROOT if name in root])
    return merged(plain, {**root, "type": "object"})


@attrs.define
class _Fields:
    """The properties that a value may have, and those that it must have."""

    forms: dict[str, dict[str, Any]]  # for each property, its different schemas by their JSON
    required: set[str]


def _fields(node: Node, parts: Mapping[str, Any], known: dict[str, _Fields | None]) -> _Fields:
    """``known`` has the answer for each reference that has been met, or None while that is being worked out."""
    groups = [(union == "allOf", [_fields(each, parts, known) for each in _variants(node, union)]) for union in UNIONS]
    if reference := node.get("$ref"):
        if reference not in known:
            known[reference] = None
            known[reference] = _fields(parts[reference], parts, known)
        groups.append((True, [target] if (target := known[reference]) else []))

    fields = _Fields({}, {*node.get("required", ())})
    for all_apply, variants in groups:
        for variant in variants:
            for name, forms in variant.forms.items():
                fields.forms.setdefault(name, {}).update(forms)
        if required := [variant.required for variant in variants]:
            fields.required |= set.union(*required) if all_apply else set.intersection(*required)
    fields.forms |= {name: {json_text(each): each} for name, each in node.get("properties", {}).items()}
    return fields


def _variants(node: Node, union: str) -> list[Node]:
    return [each for each in node[union] if isinstance(each, dict)] if isinstance(node.get(union), list) else []
