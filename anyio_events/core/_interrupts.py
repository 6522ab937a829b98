"""Where Ctrl-C may land on trio.

trio raises ``KeyboardInterrupt`` between any two lines, unless the nearest marked function on the stack is protected.
Our own bookkeeping is protected, so that it is never left half done. Users' code is not, so that it takes Ctrl-C as
it would in a nursery. asyncio needs none of this: its first Ctrl-C cancels the main task.

trio is optional, so the marks are kept here until a trio loop is met. They wrap nothing, so calls cost the same.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_marks: list[tuple[Callable[..., Any], bool]] = []


def uninterruptible[F: Callable[..., Any]](function: F) -> F:
    """Hold Ctrl-C back from ``function`` and what it calls, until a checkpoint. Not for nested functions."""
    _marks.append((function, True))
    return function


async def call_hook(hook: Callable[..., object], *arguments: object) -> Any:
    """Call a user's function, which may be sync or async. Ctrl-C can interrupt it, whoever the caller is."""
    result = hook(*arguments)
    return await result if inspect.isawaitable(result) else result


_marks.append((call_hook, False))


def give_marks_to_trio() -> None:
    from trio import lowlevel

    with suppress(IndexError):  # Another thread's loop may take the last one.
        while _marks:
            function, protected = _marks.pop()
            (lowlevel.enable_ki_protection if protected else lowlevel.disable_ki_protection)(function)
