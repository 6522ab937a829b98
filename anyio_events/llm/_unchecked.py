"""Makes frozen objects quickly, where one is made for each delta or for each line of a session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

T = TypeVar("T")


def unchecked(kind: type[T]) -> Callable[..., T]:
    """A function that makes a ``kind``, a frozen attrs class, from the final value of every field, in their order.

    A frozen ``__init__`` spends a call on each field. This fills the slots of a subclass that isn't frozen, and then
    changes the object's class. No default, converter or validator is applied.
    """
    names = [field.name for field in attrs.fields(kind)]  # type: ignore[arg-type]
    thaw = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    scope: dict[str, Any] = {"new": object.__new__, "Thawed": type("Thawed", (kind,), thaw), "Frozen": kind}
    body = ["self = new(Thawed)", *(f"self.{name} = {name}" for name in names), "self.__class__ = Frozen"]
    exec(f"def make({', '.join(names)}): {'; '.join(body)}; return self", scope)  # as attrs itself writes __init__
    make: Callable[..., T] = scope["make"]
    return make
