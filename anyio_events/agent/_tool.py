"""Tools that an agent can run, and ``@tool``."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict, Unpack, overload

import anyio
import attrs
from anyio import from_thread, to_thread

from ..llm import _TOOL_NAME, Schema, Tool
from ._result import ToolResult, as_result
from ._signature import Signature


class ToolContext:
    """A tool's view of its call. A parameter of this type is filled in by the agent, and hidden from the model.

    Args:
        tool_call_id: The id of the call.
        on_progress: Gets each report. To test a tool on its own, leave it out.
    """

    def __init__(
        self, tool_call_id: str = "", on_progress: Callable[[ToolResult], Awaitable[object]] | None = None
    ) -> None:
        self.tool_call_id: str = tool_call_id
        self._on_progress = on_progress
        self._scope: anyio.CancelScope | None = None
        self._over = False

    @property
    def cancelled(self) -> bool:
        """Whether the call was stopped or has timed out. A sync tool can look here, and return early."""
        return self._over or (self._scope is not None and self._scope.cancel_called)

    async def progress(self, partial_result: object) -> None:
        """Emit ``tool_execution_update``, with anything that a tool may return. It waits for slow listeners."""
        if self._on_progress is not None and not self._over:
            await self._on_progress(as_result(partial_result))

    def progress_from_thread(self, partial_result: object) -> None:
        """:meth:`progress`, for a sync tool. A stop never makes it raise."""

        async def report() -> None:
            with anyio.CancelScope(shield=True):
                await self.progress(partial_result)

        if self._on_progress is not None and not self._over:
            from_thread.run(report)


@attrs.frozen(eq=False)
class AgentTool(Tool):
    """A :class:`~anyio_events.Tool` with a function behind it, made by :func:`tool`. Calling it calls the function.

    Attributes:
        function: The function, as it was given.
        timeout: Seconds after which a call is cancelled and gets an error result.
        sequential: Whether a call waits for those before it, and holds back those after it.
        abandon_on_cancel: Whether a stop leaves a sync function's thread behind, instead of waiting for it.
    """

    function: Callable[..., Any] = attrs.field(repr=False)
    _signature: Signature = attrs.field(repr=False)
    _schema: Schema = attrs.field(repr=False)
    timeout: float | None = None
    sequential: bool = False
    abandon_on_cancel: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check a model's arguments, and return a converted copy. Raises ``ValueError``, saying what is wrong."""
        keywords: dict[str, Any] = self._schema.convert(copy.deepcopy(arguments))
        return keywords

    async def _run(self, keywords: Mapping[str, Any], context: ToolContext) -> ToolResult:
        call = self._signature.bind(keywords, context)
        if _is_async(self.function):
            value = call()
        else:
            value = await to_thread.run_sync(_call_to_the_end, call, abandon_on_cancel=self.abandon_on_cancel)
        return as_result(await value if inspect.isawaitable(value) else value)


class _ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: Mapping[str, Any]
    timeout: float | None
    sequential: bool
    abandon_on_cancel: bool


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[_ToolOptions]) -> AgentTool: ...
@overload
def tool(**options: Unpack[_ToolOptions]) -> Callable[[Callable[..., Any]], AgentTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_ToolOptions]) -> Any:
    """Make a tool of a function: ``@tool``, ``@tool(timeout=10)`` or ``tool(function)``.

    The schema comes from the signature, and the descriptions from the docstring. The function may return text,
    images, a :class:`ToolResult`, or any other value, which is sent as JSON. If it raises, the model gets an error
    result. A stop cancels an async function. A sync one runs in a thread, and a stop waits for its real result.

    Args:
        function: An async or sync function.
        options: ``name`` and ``description`` replace the function's own. ``parameters`` is a JSON Schema to use
            in place of the signature; the arguments then come as keywords, validated but not converted. For
            ``timeout``, ``sequential`` and ``abandon_on_cancel``, see :class:`AgentTool`.
    """
    if function is None:
        return lambda function: _make(function, **options)
    return _make(function, **options)


def _make(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    sequential: bool = False,
    abandon_on_cancel: bool = False,
) -> AgentTool:
    if not callable(function):
        raise TypeError(f"tool() takes a function, not {type(function).__name__}; options are keywords")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool can't be a generator; report progress through a ToolContext parameter")
    signature = Signature(function, ToolContext)
    name = name or signature.name or ""
    if not _TOOL_NAME.fullmatch(name):
        raise ValueError(f"a tool's name must be 1 to 64 ASCII letters, digits, '_' or '-', not {name!r}; give name=")
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be a number of seconds, above 0")
    if timeout is not None and not (abandon_on_cancel or _is_async(function)):
        raise ValueError(f"{name} is sync, and a thread can't be interrupted: a timeout needs abandon_on_cancel=True")
    schema = signature.schema() if parameters is None else Schema.of(parameters)
    description = signature.description if description is None else description
    return AgentTool(
        name, description, schema.json, function, signature, schema, timeout, sequential, abandon_on_cancel
    )


def _call_to_the_end(call: Callable[[], Any]) -> Any:
    """An iterator, such as ``Path.glob()``'s, does its blocking work as it is read."""
    value = call()
    return list(value) if isinstance(value, Iterator) else value


def _is_async(function: Callable[..., Any]) -> bool:
    if isinstance(function, functools.partial):
        return _is_async(function.func)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def checked_tools(tools: Iterable[Tool]) -> tuple[AgentTool, ...]:
    by_name: dict[str, AgentTool] = {}
    for each in tools:
        if not isinstance(each, AgentTool):
            raise TypeError(f"an agent's tools are made with @tool; got {type(each).__name__}")
        if each.name in by_name:
            raise ValueError(f"two tools are named {each.name!r}")
        by_name[each.name] = each
    return tuple(by_name.values())
