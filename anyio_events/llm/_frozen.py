"""Copying a frozen object with a change, quickly enough to do it for every delta."""


def replaced[T](original: T, **changes: object) -> T:
    """``copy.copy(original)`` with some attributes changed, for classes without slots.

    Unlike ``attrs.evolve`` it runs no converter or validator, so give final values. It names no other field, so a
    field that is added to the class is carried over.
    """
    copy = object.__new__(type(original))
    object.__setattr__(copy, "__dict__", original.__dict__ | changes)
    return copy
