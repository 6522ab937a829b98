"""Tools that an agent can run, and ``@tool``."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict, Unpack, overload

import anyio
import attrs
from anyio import from_thread, to_thread

from ..core import call_hook
from ..llm import TOOL_NAME, Schema, Tool, WebSearch
from ._arguments import mended
from ._result import ToolError, ToolResult, as_result
from ._signature import Signature


class ToolContext:
    """A tool's view of its call. A parameter of this type is filled in by the agent, and hidden from the model.

    Example::

        @tool
        async def build(context: ToolContext, target: str) -> str:
            await context.progress("Compiling")
            return f"Built {target}"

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
        needs_approval: Whether a call pauses the run until it is approved, or the function that decides.
        external: Whether a call pauses the run until its result comes from outside. See :func:`external_tool`.
    """

    function: Callable[..., Any] = attrs.field(repr=False)
    _signature: Signature = attrs.field(repr=False)
    _schema: Schema = attrs.field(repr=False)
    timeout: float | None = None
    sequential: bool = False
    abandon_on_cancel: bool = False
    needs_approval: bool | Callable[..., object] = False
    external: bool = False
    _is_async: bool = attrs.field(init=False, repr=False)
    _needs_approval: Callable[[Mapping[str, Any]], object] = attrs.field(init=False, repr=False)

    @_is_async.default
    def _look_at_function(self) -> bool:
        return _is_async(self.function)

    @_needs_approval.default
    def _adapt_needs_approval(self) -> Callable[[Mapping[str, Any]], object]:
        needed = self.needs_approval
        return self._signature.select(needed) if callable(needed) else lambda _: needed

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check a model's arguments, and return a converted copy. Raises ``ValueError``, saying what is wrong."""
        try:
            keywords: dict[str, Any] = self._schema.convert(copy.deepcopy(arguments))
        except ValueError:
            if self.external:  # Whoever answers it gets the arguments as the model wrote them.
                raise
            keywords = self._schema.convert(mended(copy.deepcopy(arguments), self.parameters, self.parameters))
        return keywords

    async def _run(self, keywords: Mapping[str, Any], context: ToolContext) -> ToolResult:
        call = self._signature.bind(keywords, context)
        if self._is_async:
            return as_result(await call_hook(call))
        # The caller already holds a token of anyio's limiter.
        value = await to_thread.run_sync(
            _call_to_the_end, call, abandon_on_cancel=self.abandon_on_cancel, limiter=anyio.CapacityLimiter(1)
        )
        return as_result(await call_hook(lambda: value))


class FunctionTool[**P, R](AgentTool):
    """What :func:`tool` returns: an :class:`AgentTool` that type checkers let you call just as its function."""

    __slots__ = ()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result


#: What an agent's ``tools`` may hold.
AnyTool = AgentTool | WebSearch


class _ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: Mapping[str, Any]
    timeout: float | None
    sequential: bool
    abandon_on_cancel: bool
    needs_approval: bool | Callable[..., object]
    native: Mapping[str, Mapping[str, Any]]


@overload
def tool[**P, R](function: Callable[P, R], /, **options: Unpack[_ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool[**P, R](**options: Unpack[_ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_ToolOptions]) -> Any:
    """Make a tool of a function: ``@tool``, ``@tool(timeout=10)`` or ``tool(function)``. For example::

        @tool(needs_approval=lambda amount: amount > 100)
        async def refund(order: str, amount: float) -> str:
            '''Pay an order back.'''
            return await payments.refund(order, amount)

    The schema comes from the signature, and the descriptions from the docstring. The function may return text,
    images, files, a :class:`ToolResult`, or any other value, which is sent as JSON. If it raises, the model gets an
    error result. A stop cancels an async function. A sync one runs in a thread, and a stop waits for its real result.

    Args:
        function: An async or sync function.
        options: ``name`` and ``description`` replace the function's own. ``parameters`` is a JSON Schema to use
            in place of the signature; the arguments then come as keywords, validated but not converted. For
            ``timeout``, ``sequential`` and ``abandon_on_cancel``, see :class:`AgentTool`. ``needs_approval`` is
            True, or a function, sync or async, that takes some of the tool's arguments by name. ``native`` makes it
            the handler of a vendor's built-in tool; see :class:`~anyio_events.Tool`.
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
    needs_approval: bool | Callable[..., object] = False,
    native: Mapping[str, Mapping[str, Any]] | None = None,
) -> AgentTool:
    if not callable(function):
        raise TypeError(f"tool() takes a function, not {type(function).__name__}; options are keywords")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool can't be a generator; report progress through a ToolContext parameter")
    signature = Signature(function, ToolContext)
    name = name or signature.name or ""
    if not TOOL_NAME.fullmatch(name):
        raise ValueError(f"a tool's name must be 1 to 64 ASCII letters, digits, '_' or '-', not {name!r}; give name=")
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be a number of seconds, above 0")
    if timeout is not None and not (abandon_on_cancel or _is_async(function)):
        raise ValueError(f"{name} is sync, and a thread can't be interrupted: a timeout needs abandon_on_cancel=True")
    schema = signature.schema() if parameters is None else Schema.of(parameters)
    description = signature.description if description is None else description
    return FunctionTool(
        name,
        description,
        schema.json,
        function=function,
        signature=signature,
        schema=schema,
        timeout=timeout,
        sequential=sequential,
        abandon_on_cancel=abandon_on_cancel,
        needs_approval=needs_approval,
        native=native or {},
    )


def external_tool(name: str, description: str, parameters: Mapping[str, Any] | type) -> AgentTool:
    """Make a tool that something outside the agent answers, such as a browser or a job queue.

    A valid call pauses the run. ``await agent.prompt([Answer(call.id, result)])`` resumes it, in any process.

    Args:
        name: What the model calls it.
        description: What it does, and when to use it.
        parameters: The JSON Schema of its arguments, or a type such as a dataclass.
    """

    def answered_from_outside(**_: object) -> None:
        raise ToolError("This tool is answered from outside the agent, and can't be run here.")

    schema = Schema.of(parameters)
    made = _make(answered_from_outside, name=name, description=description, parameters=schema.json)
    return attrs.evolve(made, external=True)


def _call_to_the_end(call: Callable[[], Any]) -> Any:
    """An iterator, such as ``Path.glob()``'s, does its blocking work as it is read."""
    value = call()
    return list(value) if isinstance(value, Iterator) else value


def _is_async(function: Callable[..., Any]) -> bool:
    if isinstance(function, functools.partial):
        return _is_async(function.func)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def checked_tools(tools: Iterable[object]) -> tuple[AnyTool, ...]:
    by_name: dict[str, AnyTool] = {}
    for each in tools:
        if not isinstance(each, AnyTool):
            raise TypeError(f"an agent's tools are made with @tool; got {type(each).__name__}")
        if each.name in by_name:
            raise ValueError(f"two tools are named {each.name!r}")
        by_name[each.name] = each
    return tuple(by_name.values())


def runnable_tools(tools: Iterable[AnyTool]) -> dict[str, AgentTool]:
    return {each.name: each for each in tools if isinstance(each, AgentTool)}
