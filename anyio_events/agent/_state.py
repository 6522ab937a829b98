"""The half of ``Agent`` that a run reads and writes: its settings, its history and its queues."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, Unpack

from ..client import AnySettings, Client, check_settings, resolve_model, stream_any
from ..llm import AssistantMessageEventStream, Context, Message, Model, ReasoningLevel, ToolCall, Usage
from ._dispatch import Dispatcher
from ._events import EndReason
from ._history import History
from ._hooks import Hooks, Step, around, checked_hooks, global_hooks
from ._keys import Keyring
from ._messages import Prompt
from ._next import last_turn
from ._options import AgentOptions, check_options
from ._queues import MessageQueue, Queued
from ._run import RunSlot
from ._tool import AnyTool, checked_tools, runnable_tools
from ._waiting import read_waiting


class AgentState:
    def __init__(
        self,
        model: Model | str,
        tools: Iterable[AnyTool],
        system_prompt: str | None,
        messages: Prompt | History,
        output_type: object,
        options: AgentOptions,
    ) -> None:
        check_options(options)
        if not isinstance(system_prompt, str | None):
            raise TypeError(f"system_prompt must be a str, not {type(system_prompt).__name__}")
        self.model = model
        self.tools = tools
        self.hooks = options.get("hooks")
        self.system_prompt: str | None = system_prompt
        self.name: str | None = options.get("name")
        self.client: Client | None = options.get("client")
        self.max_turns: int | None = options.get("max_turns", 250)
        self.max_cost: float | None = options.get("max_cost")
        self.max_total_tokens: int | None = options.get("max_total_tokens")
        self.max_parallel_tools: int | None = options.get("max_parallel_tools")
        self.output_retries: int = options.get("output_retries", 2)
        self.reveal_tool_errors: bool = options.get("reveal_tool_errors", False)
        self.history: History = messages if isinstance(messages, History) else History(messages)
        self.usage: Usage = self.history.usage
        self.end_reason: EndReason | None = None

        self._output: Any = None
        self._last_sent: Sequence[Message] = ()
        self._slot = RunSlot(self.history.conversation)
        self._dispatcher = Dispatcher(float(options.get("grace", 5)))
        self._steering = MessageQueue(options.get("steering_mode", "one-at-a-time"))
        self._follow_ups = MessageQueue(options.get("follow_up_mode", "one-at-a-time"))
        self._keyring = Keyring()
        settings = {name: value for name, value in options.items() if name in AnySettings.__optional_keys__}
        if output_type is not None:
            settings["output_type"] = output_type
        self._settings = self._keyring.keep(self.model, settings)

    @property
    def model(self) -> Model:
        """The model. A ``"vendor/id"`` may be assigned too."""
        return self._model

    @model.setter
    def model(self, model: Model | str) -> None:
        self._model = resolve_model(model)

    @property
    def tools(self) -> tuple[AnyTool, ...]:
        """The tools. A reply's calls are answered with those that its request offered."""
        return self._tools

    @tools.setter
    def tools(self, tools: Iterable[AnyTool]) -> None:
        self._tools = checked_tools(tools)

    @property
    def reasoning(self) -> ReasoningLevel | None:
        """The ``reasoning`` setting."""
        return self._settings.get("reasoning")

    @reasoning.setter
    def reasoning(self, level: ReasoningLevel | None) -> None:
        check_settings({"reasoning": level}, AnySettings)
        self._settings["reasoning"] = level

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings of each request, without the keys and the headers. Change them with :meth:`configure`."""
        return MappingProxyType(self._settings)

    def configure(self, **settings: Unpack[AnySettings]) -> None:
        """Change some settings. ``api_key`` and ``headers`` will go only to the vendor and host of :attr:`model`."""
        check_settings(settings, AnySettings)
        self._settings.update(self._keyring.keep(self.model, settings))

    @property
    def queued(self) -> Queued:
        """What is in the queues. What a run leaves there, unless :meth:`abort` took it, waits for the next run."""
        return Queued(self._steering.peek(), self._follow_ups.peek())

    @property
    def awaiting(self) -> list[ToolCall]:
        """The calls that wait for :class:`Approve`, :class:`Deny` or :class:`Answer`. They have no result yet."""
        turn = last_turn(self.history.messages)
        return read_waiting(self.history, turn, runnable_tools(self.tools)).calls(turn) if turn else []

    @property
    def hooks(self) -> tuple[Hooks, ...]:
        """The hooks that the agent was given. One ``Hooks`` or several may be assigned."""
        return self._hooks

    @hooks.setter
    def hooks(self, hooks: Hooks | Iterable[Hooks] | None) -> None:
        self._hooks = checked_hooks(hooks)

    def hook_chain(self) -> Sequence[Hooks]:
        """The hooks that are called, in order. A subclass overrides this to put its own around :attr:`hooks`."""
        return self._hooks

    def step(self, kind: str, input: object = None) -> AbstractContextManager[Step]:
        """Use as ``with agent.step("name") as step:`` to have the ``around`` hooks see some work of your own."""
        return around(Step(kind, self, input), self._hooks_named("around"))

    def _hooks_named(self, name: str) -> list[Any]:
        chain = (*global_hooks.values(), *self.hook_chain())
        return [hook for link in chain if (hook := getattr(link, name)) is not None]

    def _queue_changed(self) -> None:
        for hook in self._hooks_named("on_queue_change"):
            try:
                hook(self.queued)
            except Exception as error:
                # Raised in a run, it would lose the messages that have just left the queue.
                if self._slot.run is None:
                    raise
                self._slot.run.stop.fail(error)

    def _add_usage(self, usage: Usage) -> None:
        self.usage += usage

    def _open_reply(
        self, client: Client | None, model: Model, context: Context, settings: Mapping[str, Any]
    ) -> AssistantMessageEventStream:
        return stream_any(client, model, context, self._keyring.add_to(model, settings))
