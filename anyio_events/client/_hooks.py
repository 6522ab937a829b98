"""Calling a user's function, which may be sync or async."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


async def call_hook(hook: Callable[..., object], *arguments: object) -> Any:
    result = hook(*arguments)
    return await result if inspect.isawaitable(result) else result
