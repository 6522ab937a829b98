"""What is known of each vendor's models: one generated JSON file a vendor, read when it is first asked for.

NOTICE.md says where the facts come from. ``nox -s catalogue`` writes the files again.
"""

import os
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

import attrs
import msgspec

from anyio_events import Model, Prices

from ._ids import listed_id, newest_claude

__all__ = ["load_catalogue"]


@cache
def load_catalogue(vendor: str) -> Mapping[str, Model]:
    """The models of ``vendor``, by id. Empty for a vendor that has no file."""
    try:
        with open(os.path.join(os.path.dirname(__file__), f"{vendor}.json"), "rb") as file:
            return _Catalogue(vendor, msgspec.json.decode(file.read(), type=dict[str, msgspec.Raw]))
    except FileNotFoundError:
        return {}


class _Catalogue(Mapping[str, Model]):
    """A vendor may list hundreds of models, and a program uses one or two, so each is parsed when it is read.

    Looking up a dated id, a fine-tune or an ARN gives the listed model that it stands for. See ``_ids.py``.
    """

    def __init__(self, vendor: str, entries: dict[str, msgspec.Raw]) -> None:
        self._vendor = vendor
        self._entries = entries
        self._find = lru_cache(maxsize=1024)(self._read)

    def __getitem__(self, model_id: str) -> Model:
        model = self._find(model_id)
        if model is None:
            raise KeyError(model_id)
        return model

    def _read(self, model_id: str) -> Model | None:
        listed = model_id if model_id in self._entries else listed_id(model_id, self._entries)
        if listed is not None:
            return self._parsed(listed)
        if (newest := newest_claude(model_id, self._entries)) is not None:
            return attrs.evolve(self._parsed(newest), id=model_id, context_window=None, max_tokens=None, prices=None)
        return None

    def _parsed(self, listed: str) -> Model:
        fields = msgspec.json.decode(self._entries[listed])
        if "prices" in fields:
            fields["prices"] = _prices(**fields["prices"])
        for name in fields.keys() & {"reasoning_levels", "files"}:
            fields[name] = tuple(fields[name])
        return Model(id=listed, provider=self._vendor, **fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _prices(tiers: Any = (), **rates: float) -> Prices:
    return Prices(**rates, tiers=tuple((above, _prices(**higher)) for above, higher in tiers))
