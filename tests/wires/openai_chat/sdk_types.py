"""Checks plain JSON against the openai SDK's request types. Unlike pydantic, it refuses unknown fields."""

import collections.abc
import functools
import types
import typing

import typing_extensions as te

_hints = functools.cache(lambda kind: te.get_type_hints(kind, include_extras=True))


def check_type(value, kind):
    problem = _problem(value, kind, "body")
    assert problem is None, problem


def _problem(value, kind, where):
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return _problem(value, arguments[0], where)
    if origin in (typing.Union, types.UnionType):
        problems = []
        for option in arguments:
            problems.append(_problem(value, option, where))
            if problems[-1] is None:
                return None
        return max(problems, key=lambda problem: (".type:" not in problem, ".role:" not in problem, problem.count(".")))
    if te.is_typeddict(kind):
        return _object_problem(value, _hints(kind), where)
    if origin in (te.Literal, typing.Literal):
        fits = value in arguments
    elif origin in (dict, collections.abc.Mapping):
        fits = isinstance(value, dict)
    elif origin is not None:  # List, Iterable, SequenceNotStr
        if isinstance(value, list):
            return next(filter(None, (_problem(v, arguments[0], f"{where}[{i}]") for i, v in enumerate(value))), None)
        fits = False
    else:
        fits = isinstance(value, int | float if kind is float else kind)
    return None if fits else f"{where}: {value!r:.80} is not {kind}"


def _object_problem(value, hints, where):
    if not isinstance(value, dict):
        return f"{where}: {value!r:.80} is not an object"
    for name in sorted(value, key=lambda name: name not in ("type", "role")):
        problem = _problem(value[name], hints[name], f"{where}.{name}") if name in hints else f"{where}.{name}: unknown"
        if problem:
            return problem
    missing = [name for name, hint in hints.items() if te.get_origin(hint) is te.Required and name not in value]
    return f"{where}: lacks {missing}" if missing else None
