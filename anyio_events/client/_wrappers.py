"""Models that are made of other models. They use only the public seam, as users' own wrappers do."""

import logging
import math
from collections.abc import Callable
from typing import Any, Unpack

import attrs

from ..llm import AssistantMessage, Model, ReplyError
from ._registry import resolve_model
from ._seam import Call, InProcessModel, members
from ._settings import AnySettings, check_settings
from ._transforms import TextTransform, check_transform

_logger = logging.getLogger("anyio_events")


class WrapperModel(InProcessModel):
    """The base of models that stand in front of another. It has that model's name, limits and prices.

    Override :meth:`answer`, which by default only forwards::

        class Guarded(WrapperModel):
            async def answer(self, call: Call) -> None:
                if "password" in call.request.context.messages[-1].text:
                    raise ReplyError("this prompt is not allowed", "content_filter")
                await call.forward(self.model)

    A subclass may set attributes of its own, as any class does. Wrappers are equal only to themselves.

    Args:
        model: ``"vendor/id"``, or any model.
        model_fields: Fields of :class:`~anyio_events.Model` that differ from ``model``'s.

    Attributes:
        model: The model inside.
    """

    model: Model

    def __init__(self, model: Model | str, **model_fields: Any) -> None:
        self.model = resolve_model(model)
        fields = {name: getattr(self.model, name) for name in attrs.fields_dict(Model) if name != "base_url"}
        super().__init__(**fields | model_fields)

    @property
    def wrapped(self) -> tuple[Model, ...]:
        """The model inside."""
        return (self.model,)

    async def answer(self, call: Call) -> None:
        """Forward the request unchanged."""
        await call.forward(self.model)

    def __setattr__(self, name: str, value: object) -> None:
        if name in attrs.fields_dict(Model):
            raise attrs.exceptions.FrozenInstanceError
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        # attrs would copy or pickle only the fields.
        return {**attrs.asdict(self, recurse=False), **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return object.__hash__(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.wrapped))})"


class ConfiguredModel(WrapperModel):
    """A model with settings of its own, which override the caller's. It is for one member of a :class:`FallbackModel`.

    For example, ``ConfiguredModel("openai/gpt-5.5", api_key=key, max_retries=0)``.
    """

    def __init__(self, model: Model | str, **settings: Unpack[AnySettings]) -> None:
        check_settings(settings, AnySettings)
        super().__init__(model)
        self._settings = settings

    async def answer(self, call: Call) -> None:
        """Forward the request with these settings."""
        await call.forward(self.model, **self._settings)


class TransformedModel(WrapperModel):
    """A model whose text goes through a transform, so that agents and sessions see only the new text.

    For example, ``TransformedModel("openai/gpt-5.5", Sentences)``.

    Args:
        model: ``"vendor/id"``, or any model.
        transform: Makes a :class:`TextTransform` for each block of text, as its class does.
    """

    def __init__(self, model: Model | str, transform: Callable[[], TextTransform]) -> None:
        check_transform(transform)
        super().__init__(model)
        self._transform = transform

    async def answer(self, call: Call) -> None:
        """Forward the request, and transform the reply."""
        await call.forward(self.model, transform=self._transform)


class FallbackModel(WrapperModel):
    """Asks each of ``models`` in turn, until one gives any content. Each is first retried as it would be alone::

        model = FallbackModel("anthropic/claude-sonnet-4-6", "openai/gpt-5.5")

    The message names the model that answered, and has its usage and cost. If all fail, it tells each one's failure,
    and has the ``failure`` of the last. The context window is the smallest that is known, so that any can take over.

    Args:
        models: Each is ``"vendor/id"``, or any model.
        when: Gets a failed message and the next model, and tells whether to ask that one. By default, it is asked
            unless it would fail alike: after a bug in a hook or a wrapper, after an overflow if its window is no
            larger, or after an invalid or filtered request if it has the same vendor, wire and kinds of file.
    """

    def __init__(self, *models: Model | str, when: Callable[[AssistantMessage, Model], bool] | None = None) -> None:
        if not models:
            raise TypeError("FallbackModel needs at least one model")
        self._models = tuple(map(resolve_model, models))
        self._when = when
        windows = [model.context_window for model in self._models if model.context_window]
        super().__init__(self._models[0], context_window=min(windows, default=None), reasoning_levels=None)

    @property
    def wrapped(self) -> tuple[Model, ...]:
        """The models, in order."""
        return self._models

    async def answer(self, call: Call) -> None:
        """Forward the request to one model after another."""
        failed: list[tuple[Model, AssistantMessage]] = []
        for model in self._models:
            if failed and not self._is_worth_asking(model, failed):
                continue
            if failed:
                _logger.info("%.300r; falling back to %s/%s", _told(failed[-1][1]), model.provider, model.id)
            message = await call.forward(model)
            if message.failure is None or call.has_content:
                return
            failed.append((model, message))
        if len(failed) > 1:
            share = 1900 // len(failed)  # so that the limit on a message's length cuts none of them off
            told = "; ".join(_told(message)[:share] for _, message in failed)
            raise ReplyError(f"no model answered: {told}", failed[-1][1].failure)

    def _is_worth_asking(self, model: Model, failed: list[tuple[Model, AssistantMessage]]) -> bool:
        if self._when is not None:
            return self._when(failed[-1][1], model)
        return not any(_would_fail_alike(model, earlier, message) for earlier, message in failed)


def _would_fail_alike(model: Model, earlier: Model, message: AssistantMessage) -> bool:
    assert message.failure is not None
    match message.failure.kind:
        case "internal":
            return True
        case "context_overflow":
            too_small = earlier.context_window or 0
            return all((each.context_window or math.inf) <= too_small for each in members(model))
        case "invalid_request" | "content_filter":
            # A 404 or a redirect is about the model or its address, not about what was asked.
            about_the_address = message.failure.status in (404, 405, *range(300, 400))
            return not about_the_address and _what_it_takes(model) <= _what_it_takes(earlier)
    return False


def _what_it_takes(model: Model) -> set[object]:
    return {(each.provider, each.api, each.images, each.files) for each in members(model)}


def _told(message: AssistantMessage) -> str:
    kind = message.failure.kind if message.failure else message.stop_reason
    return f"{message.provider}/{message.model} failed ({kind}: {message.error_message})"
