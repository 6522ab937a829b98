"""Arguments that Vertex streams, which it does if ``streamFunctionCallArguments`` is set."""

import re

from anyio_events.provider import encode_json

from ._payloads import PartialArg

_STEP = r"""\.([^.\[]+)|\[([0-9]+)\]|\['([^']*)'\]|\["([^"]*)"\]"""


class StreamedArguments:
    """Turns pairs of a JSON path and a value, which come in the order of the document, into JSON text."""

    def __init__(self) -> None:
        self._path: list[str | int] = []
        self._in_string = False

    def add(self, piece: PartialArg) -> str:
        """The text that ``piece`` adds."""
        if not re.fullmatch(rf"\$(?:{_STEP})+", piece.json_path):
            raise ValueError("an argument has a JSON path that names no single place")
        path = [int(index) if index else a + b + c for a, index, b, c in re.findall(_STEP, piece.json_path)]
        text = "" if self._in_string and path == self._path else self._move_to(path)
        if piece.string_value is not None:
            text += ("" if self._in_string else '"') + _json(piece.string_value)[1:-1]
            self._in_string = True
        elif not self._in_string:
            text += _json(piece.bool_value if piece.number_value is None else piece.number_value)
        return text

    def close(self) -> str:
        """The text that ends the arguments."""
        return self._leave(0)

    def _move_to(self, path: list[str | int]) -> str:
        shared = 0
        while shared < min(len(path), len(self._path)) - 1 and path[shared] == self._path[shared]:
            shared += 1
        text = self._leave(shared + 1) + ("," if self._path else "{")
        for depth, step in enumerate(path[shared:]):
            opening, name = ("[", "") if isinstance(step, int) else ("{", _json(step) + ":")
            text += opening + name if depth else name
        self._path = path
        return text

    def _leave(self, depth: int) -> str:
        quote, self._in_string = '"' if self._in_string else "", False
        return quote + "".join(["]" if isinstance(step, int) else "}" for step in reversed(self._path[depth:])])


def _json(value: object) -> str:
    return encode_json(value).decode()
