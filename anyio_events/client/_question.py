"""What one model is asked: the request, and those of the caller's settings that are meant for that model."""

from collections.abc import Mapping
from typing import Any

import attrs

from ..llm import Context, Model, Request, Schema
from ._credentials import Address, address_of
from ._providers import HttpModel, Vendor, Wire
from ._registry import get_wire, resolve_model, vendor_of
from ._seam import InProcessModel
from ._settings import ApiKey

# These are secret, or in one vendor's terms, so they go only to the address that they were given with.
_FOR_ONE_ADDRESS = ("api_key", "headers", "extra_body")


@attrs.define(repr=False, eq=False)
class Question:
    """Make the first with :func:`ask`, and those of the models inside a wrapper with :meth:`for_model`.

    Attributes:
        settings: All that hold for this model.
        api_key: The key that the caller gave for this model, by its address or by its vendor.
        headers: Those that the caller gave for this model, with lower-case names.
        route: The wire and the vendor, unless the model is an ``InProcessModel``.
        given: The settings that any inner model inherits.
        by_address: The settings that only models at a given address inherit.
    """

    request: Request
    settings: Mapping[str, Any]
    api_key: ApiKey | None
    headers: Mapping[str, str | None]
    schema: Schema | None
    route: tuple[Wire, Vendor] | None
    given: Mapping[str, Any]
    by_address: Mapping[Address, Mapping[str, Any]]

    def for_model(self, model: Model | str, context: Context | None, overrides: Mapping[str, Any]) -> Question:
        """The question for a model that this one forwards to."""
        model = resolve_model(model)
        by_address, added = self.by_address, _for_one_address(overrides)
        own: dict[str, Any] = {}
        if by_address or added:
            address = address_of(model)
            own.update(by_address.get(address, {}))
            for name, value in added.items():
                own[name] = value if name == "api_key" else {**own.get(name, {}), **value}
            by_address = {**by_address, address: own}
        given = {**self.given, **overrides, **dict.fromkeys(_FOR_ONE_ADDRESS)}
        schema = _schema(overrides) if "output_type" in overrides else self.schema
        context = self.request.context if context is None else context
        return _question(model, context, {**given, **own}, schema, by_address)


def ask(model: Model | str, context: Context, settings: Mapping[str, Any]) -> Question:
    """The question for the model that the caller named. Raises for a mistake in the calling code."""
    model = resolve_model(model)
    by_address = {}
    if isinstance(model, InProcessModel) and (own := _for_one_address(settings)):
        by_address[address_of(model)] = own
    return _question(model, context, settings, _schema(settings), by_address)


def _for_one_address(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in _FOR_ONE_ADDRESS if settings.get(name) is not None}


def _schema(settings: Mapping[str, Any]) -> Schema | None:
    return None if settings.get("output_type") is None else Schema.of(settings["output_type"])


def _question(
    model: Model,
    context: Context,
    settings: Mapping[str, Any],
    schema: Schema | None,
    by_address: Mapping[Address, Mapping[str, Any]],
) -> Question:
    options = settings.get("options")
    if isinstance(model, InProcessModel):
        route = None
        # The timeout is kept by the call that it was given to, and covers all inner calls.
        given = {**settings, "timeout": None}
        settings = {**model.default_settings, **settings}
    else:
        route, given = _route(model), {}
        options = None if options is None else _options_for(route[0], options)
    choice, reasoning, stop = settings.get("tool_choice"), settings.get("reasoning"), settings.get("stop")
    request = Request(
        model,
        context,
        max_tokens=settings.get("max_tokens"),
        temperature=settings.get("temperature"),
        tool_choice=choice,
        reasoning=reasoning and model.nearest_reasoning(reasoning),
        cache_retention=settings.get("cache_retention") or "short",
        session_id=settings.get("session_id"),
        output_schema=schema.json if schema else None,
        options=options,
        stop=(stop,) if isinstance(stop, str) else tuple(stop or ()),
        top_p=settings.get("top_p"),
        seed=settings.get("seed"),
    )
    if choice not in (None, "auto", "none", "required") and all(tool.name != choice for tool in request.context.tools):
        raise ValueError(f"tool_choice must be 'auto', 'none', 'required' or a tool of the context, not {choice!r}")
    key = settings.get("api_key")
    if key is None and (keys := settings.get("api_keys")):
        key = keys.get(model.provider)
    headers = {name.lower(): value for name, value in (settings.get("headers") or {}).items()}
    return Question(request, settings, key, headers, schema, route, given, by_address)


def _options_for(wire: Wire, options: object) -> object:
    several = options if isinstance(options, list | tuple) else [options]
    return next((each for each in several if isinstance(each, wire.options or ())), None)


def _route(model: Model) -> tuple[Wire, Vendor]:
    wire = (model.wire if isinstance(model, HttpModel) else None) or get_wire(model.api)
    vendor = vendor_of(model) or Vendor(model.provider, model.api)
    if model.base_url is None and vendor.authorize is None:
        raise ValueError(f"{model.provider} has no default address; give the model a base_url")
    return wire, vendor
