"""Finds wires, vendors and models by name. Nothing is imported until it is asked for."""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from ..llm import Model
from ._providers import HttpModel, Vendor, Wire
from ._seam import InProcessModel

_ENTRY_POINT_GROUP = "anyio_events.providers"


def _built_in() -> Any:
    return import_module("anyio_events_providers")


@cache
def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=_ENTRY_POINT_GROUP)


def _installed[T: (Wire, Vendor)](name: str, kind: type[T]) -> T | None:
    loaded = (entry.load() for entry in _entry_points().select(name=name))
    return next((provider for provider in loaded if isinstance(provider, kind)), None)


@cache
def get_wire(api: str) -> Wire:
    """The wire named ``api``. Raises ``ValueError`` if there is none."""
    wire: Wire | None = _built_in().load_wire(api) or _installed(api, Wire)
    if wire is None:
        raise ValueError(f"unknown api {api!r}; use one of {', '.join(_built_in().WIRES)}, or install its provider")
    return wire


@cache
def find_vendor(name: str) -> Vendor | None:
    return _built_in().load_vendors().get(name) or _installed(name, Vendor)


def list_vendors() -> list[Vendor]:
    """All vendors: ours, and those of installed packages."""
    names = dict.fromkeys([*_built_in().load_vendors(), *sorted(_entry_points().names)])
    return [vendor for name in names if (vendor := find_vendor(name))]


def get_model(name: str, *, base_url: str | None = None, api: str | None = None) -> Model:
    """Look up ``"vendor/id"``. An id that the catalogue lacks still works, with unknown limits and prices.

    Args:
        name: The vendor, a slash, and the vendor's id of the model.
        base_url: Another address, as that vendor's own SDK takes it. The vendor's key is sent there.
        api: Another wire that the vendor speaks.

    Raises:
        ValueError: The vendor is unknown.
    """
    vendor_name, _, model_id = name.partition("/")
    if not model_id:
        raise ValueError(f"name a model as 'vendor/id', such as 'anthropic/claude-sonnet-4-6', not {name!r}")
    vendor = find_vendor(vendor_name)
    if vendor is None:
        raise ValueError(
            f"unknown vendor {vendor_name!r}; use one of {', '.join(vendor.name for vendor in list_vendors())}, "
            "or pass Model(id=, api=, provider=, base_url=)"
        )
    listed = vendor.models().get(model_id)
    return vendor.complete(Model(model_id, api or (listed or vendor).api, vendor.name, base_url))


# For requests that name their model. ``Vendor.complete`` still looks up the address anew for each.
_named_model = lru_cache(maxsize=1024)(get_model)


def resolve_model(model: Model | str) -> Model:
    """The model with all that its vendor and the catalogue know of it."""
    if isinstance(model, str):
        model = _named_model(model)
    if not isinstance(model, Model):
        raise TypeError(f"model must be 'vendor/id' or a Model, not {type(model).__name__}")
    vendor = None if isinstance(model, InProcessModel) else vendor_of(model)
    return model if vendor is None else vendor.complete(model)


def vendor_of(model: Model) -> Vendor | None:
    """The vendor that the model brings, or else the installed one of that name."""
    return (model.vendor if isinstance(model, HttpModel) else None) or find_vendor(model.provider)
