"""Sees through ``type X = ...`` statements, which ``get_origin()`` and ``get_args()`` don't."""

from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin


def without_aliases(hint: Any, expanding: tuple[TypeAliasType, ...] = ()) -> Any:
    """``hint`` with each alias replaced by its value. An alias that refers to itself is expanded only once."""
    origin, parts = get_origin(hint), get_args(hint)
    alias = origin or hint
    if isinstance(alias, TypeAliasType):
        if alias in expanding:
            return hint
        value = alias.__value__
        if parts:
            given = dict(zip(alias.__type_params__, map(without_aliases, parts), strict=False))
            # A value takes its parameters in the order in which it mentions them, and may be just one of them.
            mentioned = tuple(given.get(each, Any) for each in getattr(value, "__parameters__", ()))
            value = value[mentioned] if mentioned else given.get(value, value)
        return without_aliases(value, (*expanding, alias))
    if origin is None or origin is Literal:
        return hint
    types = parts[:1] if origin is Annotated else parts
    plain = tuple(without_aliases(part, expanding) for part in types)
    if plain == types:
        return hint
    generic: Any = origin
    return generic[*plain, *parts[len(types) :]]
