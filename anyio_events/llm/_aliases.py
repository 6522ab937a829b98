"""Sees through ``type X = ...`` statements, which ``get_origin()`` and ``get_args()`` don't."""

from typing import (
    Annotated,
    Any,
    Literal,
    ParamSpec,
    TypeAliasType,
    TypeVar,
    TypeVarTuple,
    Unpack,
    get_args,
    get_origin,
)


def without_aliases(hint: Any, expanding: tuple[TypeAliasType, ...] = ()) -> Any:
    """``hint`` with each alias replaced by its value. An alias that refers to itself is expanded only once."""
    origin, parts = get_origin(hint), get_args(hint)
    alias = origin or hint
    if isinstance(alias, TypeAliasType):
        if alias in expanding:
            return hint
        return without_aliases(_value_of(alias, parts, expanding), (*expanding, alias))
    if origin is None or origin is Literal:
        return hint
    types = parts[:1] if origin is Annotated else parts
    plain = tuple(without_aliases(part, expanding) for part in types)
    if plain == types:
        return hint
    generic: Any = origin
    return generic[*plain, *parts[len(types) :]]


def _value_of(alias: TypeAliasType, arguments: tuple[Any, ...], expanding: tuple[TypeAliasType, ...]) -> Any:
    """The alias's value, with each type parameter replaced by its argument, or else by its default or ``Any``."""
    rest = [without_aliases(each, expanding) for each in arguments]
    given: dict[object, list[Any]] = {}
    for index, parameter in enumerate(parameters := alias.__type_params__, 1):
        variadic = isinstance(parameter, TypeVarTuple)
        count = len(rest) - (len(parameters) - index) if variadic else 1
        given[parameter], rest = rest[:count], rest[count:]
        if not (given[parameter] or (variadic and arguments)):
            given[parameter] = [_filled(parameter.__default__, given) if parameter.has_default() else _any(parameter)]
    return _filled(alias.__value__, given)


def _any(parameter: object) -> Any:
    if isinstance(parameter, TypeVarTuple):
        return Unpack[tuple[Any, ...]]
    return ... if isinstance(parameter, ParamSpec) else Any


def _filled(value: Any, given: dict[object, list[Any]]) -> Any:
    if isinstance(value, TypeVar):
        return given.get(value, [value])[0]
    # A value takes its parameters in the order in which it mentions them. Those of a bare class are its own.
    mentioned = getattr(value, "__parameters__", ()) if get_origin(value) else ()
    return value[*(each for one in mentioned for each in given.get(one, [one]))] if mentioned else value
