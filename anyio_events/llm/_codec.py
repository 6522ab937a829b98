"""The one way in which values become JSON, and JSON becomes values. It knows no particular class.

A class joins in one of three ways:

- ``Form``: a hand-written shape, for what must look as it does in pi. These are in ``_forms`` and ``_block_forms``.
- ``@has_json_form``: the shape follows from the class's fields. Agents' events use this.
- ``add_json_form``: a pair of functions, for the reply's events, which have a whole and a compact shape.

Any other attrs class, dataclass, struct or pydantic model is written field by field under its own names.
"""

import codecs
import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Any, ClassVar, TypeVar, get_args, get_origin, get_type_hints, is_protocol, overload

import attrs
import msgspec

from ._aliases import without_aliases
from ._json import encode_json, payload_parser, valid_text

_MAX_DEPTH = 200
_SCALARS = frozenset({str, int, float, bool, NoneType})

_WRITERS: dict[type, Callable[[Any, Writing], object]] = {}
_READERS: dict[type, Callable[[Any], object]] = {}
_FORMS: dict[type, Any] = {}  # the form that a class is read by, or a union of forms

_parse = payload_parser(object)


class Form(msgspec.Struct, rename="camel", omit_defaults=True):
    """The stored shape of a class. msgspec writes it, and checks it when it is read."""

    #: The kinds of block that its ``content`` may hold, if it has any.
    blocks: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, value: Any, writing: Writing, /) -> Form:
        raise NotImplementedError

    def load(self) -> Any:
        raise NotImplementedError


def add_form(kind: type, form: type[Form], read_by: object = None) -> None:
    _WRITERS[kind], _FORMS[kind] = form.of, read_by or form


def add_json_form[T](kind: type[T], write: Callable[[T, Writing], object], read: Callable[[Any], T]) -> None:
    _WRITERS[kind], _READERS[kind] = write, read


# Writing


class Writing:
    """One value on its way to JSON. Call it for each part of that value."""

    __slots__ = ("_parents", "snapshots")

    def __init__(self, snapshots: bool) -> None:
        self.snapshots: bool = snapshots
        self._parents: list[int] | None = None  # a list only inside ``anything``

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if self._parents is not None:
            return self.anything(value)
        write = _WRITERS.get(kind)
        return self._parts(value) if write is None else write(value, self)

    def anything(self, value: Any) -> Any:
        """For an application's own data, which must never keep a session from being saved.

        What has no JSON form becomes its ``repr``, and what holds itself becomes ``"..."``.
        """
        if type(value) in _SCALARS:
            return value
        outer = self._parents
        parents = self._parents = outer or []
        if id(value) in parents or len(parents) > _MAX_DEPTH:
            return "..."
        parents.append(id(value))
        try:
            return self._parts(value)
        except Exception:
            return _repr(value)
        finally:
            parents.pop()
            self._parents = outer

    def _parts(self, value: Any) -> Any:
        for kind in type(value).__mro__:
            if kind in _WRITERS:
                return _WRITERS[kind](value, self)
        if isinstance(value, list | tuple | Set | deque | ValuesView):
            return [self(item) for item in value]
        if isinstance(value, Mapping):
            return {name if isinstance(name, str) else str(name): self(item) for name, item in value.items()}
        if hasattr(type(value), "model_dump"):
            return self._pydantic(value)
        if (names := field_names(type(value))) is not None:
            return {name: self(getattr(value, name, None)) for name in names}
        return msgspec.Raw(encode_json(value))  # a date, an enum or bytes, say; anything else raises TypeError

    def _pydantic(self, model: Any) -> Any:
        try:
            return model.model_dump(mode="json")
        except ValueError:  # It holds something that pydantic doesn't know, such as a message.
            return self(model.model_dump())


def _repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)


def field_names(kind: type) -> Iterable[str] | None:
    if attrs.has(kind):
        return attrs.fields_dict(kind)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else None


def json_form(value: object, *, snapshots: bool = True) -> Any:
    """``value`` as ``encode_json`` should see it. It is for that function only: parts of it are opaque."""
    return Writing(snapshots)(value)


def plain_json(value: object) -> Any:
    """Any value as dicts, lists, strings and numbers. What has no JSON form becomes its ``repr``."""
    return msgspec.json.decode(encode_json(Writing(True).anything(value)))


def to_json(value: object, *, snapshots: bool = True) -> str:
    """Write a context, a message, an event, a part of one, or lists and dicts of those, in pi's JSON form.

    Example::

        saved = to_json(context)
        assert from_json(saved, Context) == context

    Args:
        value: What to write.
        snapshots: If False, a reply's event has only what is new in it. A log of such events grows with the reply and
            not with its square. :class:`ReplyDecoder` reads them back.

    Raises:
        TypeError: A part has no JSON form. In a tool result's ``details``, such a part is written as its ``repr``.
    """
    return encode_json(Writing(snapshots)(value)).decode()


# Classes whose form follows from their fields


def has_json_form[T](kind: type[T]) -> type[T]:
    """Let :func:`to_json` write, and :func:`from_json` read, an attrs class, a dataclass or a msgspec struct.

    The JSON has the class's ``type`` or ``role``, and its fields in camelCase. A field that is None is left out.
    Reading follows the fields' annotations.
    """
    keys = {name: _camel(name) for name in field_names(kind) or ()}
    tags = _tags(kind)

    @cache
    def hints() -> dict[str, Any]:  # Not before it is needed: annotations may name classes that are defined later.
        return {name: without_aliases(hint) for name, hint in get_type_hints(kind).items()}

    def write(value: T, writing: Writing) -> object:
        form: dict[str, object] = dict(tags)
        for name, key in keys.items():
            if (field := getattr(value, name)) is not None:
                form[key] = writing.anything(field)
        return form

    def read(data: Any) -> T:
        if not isinstance(data, Mapping) or any(data.get(name) != tag for name, tag in tags.items()):
            raise ValueError(f"expected the JSON of a {kind.__name__}")
        present = {name: key for name, key in keys.items() if key in data or _may_be_none(hints()[name])}
        return kind(**{name: _read(data.get(key), hints()[name]) for name, key in present.items()})

    add_json_form(kind, write, read)
    return kind


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


def _tags(kind: type) -> dict[str, str]:
    return {name: tag for name in ("type", "role") if isinstance(tag := getattr(kind, name, None), str)}


def _may_be_none(hint: Any) -> bool:
    return hint in (Any, object) or NoneType in get_args(hint)


# Reading


@overload
def from_json[T](data: object, type: type[T], *, skip_unknown: bool = False) -> T: ...
@overload
def from_json(data: object, type: object, *, skip_unknown: bool = False) -> Any: ...
def from_json(data: object, type: Any, *, skip_unknown: bool = False) -> Any:
    """Read what :func:`to_json` or pi wrote. Fields that we don't know are ignored.

    Args:
        data: JSON as text or bytes, or already parsed.
        type: What to expect, such as ``Context``, ``Message``, ``list[Message]`` or ``AssistantMessageEvent``.
        skip_unknown: Leave out the blocks of a message whose kind we don't know, instead of raising.

    Raises:
        ValueError: It isn't that. The message says where.
    """
    hint = _without_aliases(type)
    if not _is_known(hint):
        raise TypeError(f"from_json reads a Context, messages, events, their parts, or a list of those; not {type!r}")
    if isinstance(data, str):
        data = valid_text(data).encode()
    elif isinstance(data, bytes | bytearray | memoryview):
        data = _checked_utf8(bytes(data))
    if isinstance(data, bytes):
        data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return _read_json(data, hint)
    except ValueError:
        if not skip_unknown:
            raise
    return _read_json(_known_blocks(_parse(data) if isinstance(data, bytes) else data), hint)


def _checked_utf8(data: bytes) -> bytes:
    """The parser puts U+FFFD for what isn't UTF-8, which suits a vendor's stream. Stored text must not change."""
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"the JSON isn't UTF-8 text, at byte {error.start}; save it as UTF-8") from None
    return data


def _read_json(data: object, hint: Any) -> Any:
    try:
        if not isinstance(data, bytes):
            return _read(data, hint)
        form = _form_of(hint)
        return _read(_parse(data), hint) if form is None else _load(_parser(form)(data))
    except (TypeError, KeyError) as error:  # from a class's own constructor, or a reader
        raise ValueError(f"the JSON doesn't fit: {error}") from None


def _known_blocks(data: Any) -> Any:
    """``data`` without the blocks that no form knows, in a message, a list of them or a context."""
    if isinstance(data, list):
        return [_known_blocks(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "messages" in data:
        return {**data, "messages": _known_blocks(data["messages"])}
    form = next((form for kind, form in _FORMS.items() if getattr(kind, "role", ...) == data.get("role")), None)
    if form is None or not isinstance(content := data.get("content"), list):
        return data
    kinds = [block.get("type") if isinstance(block, dict) else None for block in content]
    known = [b for b, kind in zip(content, kinds, strict=True) if not isinstance(kind, str) or kind in form.blocks]
    return {**data, "content": known}


_parser = cache(payload_parser)
_without_aliases = cache(without_aliases)


def _is_union(hint: Any) -> bool:
    return get_origin(hint) is UnionType


@cache
def _is_known(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _READERS or hint in _FORMS or any(map(_is_known, get_args(hint)))


@cache
def _form_of(hint: Any) -> Any:
    """The type by which msgspec reads ``hint`` in one call, or None if a part of it has no ``Form``."""
    if hint in _FORMS:
        return _FORMS[hint]
    parts = [_form_of(part) for part in get_args(hint)]
    if not parts or None in parts:
        return None
    if get_origin(hint) is list:
        return list[parts[0]]  # type: ignore[valid-type]
    return reduce(operator.or_, parts) if _is_union(hint) else None


def _load(form: Any) -> Any:
    return [_load(item) for item in form] if isinstance(form, list) else form.load()


def _read(data: Any, hint: Any) -> Any:
    if (form := _form_of(hint)) is not None:
        return _load(msgspec.convert(data, form, strict=False))
    origin = get_origin(hint) or hint
    if origin in _READERS:
        return _READERS[origin](data)
    if _is_union(hint):
        return _read_union(data, hint)
    if origin in (list, tuple, Sequence) and _is_known(hint):
        items = [_read(item, get_args(hint)[0]) for item in msgspec.convert(data, list)]
        return tuple(items) if origin is tuple else items
    if origin in (dict, Mapping) and _is_known(hint):
        return {name: _read(item, get_args(hint)[1]) for name, item in msgspec.convert(data, dict).items()}
    if hint in (Any, object) or isinstance(hint, TypeVar) or is_protocol(hint):
        return data  # An application's own class can't be made again, so it stays as JSON.
    return msgspec.convert(data, hint)


@cache
def _tagged(union: Any) -> dict[tuple[str, str], Any]:
    return {tag: member for member in get_args(union) for tag in _tags(member).items()}


def _read_union(data: Any, union: Any) -> Any:
    if data is None and _may_be_none(union):
        return None
    tagged = _tagged(union)
    if tagged and isinstance(data, Mapping):
        for name in ("role", "type"):
            if (member := tagged.get((name, str(data.get(name))))) is not None:
                return _read(data, member)
    error = ValueError("its type or role is not one of those expected")
    for member in get_args(union):
        if member is not NoneType and not _tags(member):
            try:
                return _read(data, member)
            except ValueError as raised:
                error = raised
    raise error
