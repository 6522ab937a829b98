"""Reading the files that a user attaches, or lets a model read."""

from __future__ import annotations

from pathlib import Path

from .. import FileContent

_MAX_BYTES = 100_000_000


def load_file(name: str) -> FileContent:
    """Raises ``ValueError``, which says why it can't be read."""
    path = Path(name).expanduser()
    try:
        if path.exists() and not path.is_file():  # Reading a device or a pipe might never end.
            raise ValueError(f"{name} is not a regular file")
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"{name} is larger than {_MAX_BYTES // 1_000_000} MB")
        return FileContent(path)
    except OSError as error:
        raise ValueError(f"can't read {name}: {error.strerror}") from None
