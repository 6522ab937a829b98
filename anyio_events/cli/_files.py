"""Reading the files that a user attaches, or lets a model read."""

import os
from pathlib import Path

from .. import FileContent

_MAX_BYTES = 100_000_000


def attach(name: str) -> FileContent:
    """A file or a URL that the user named. Raises ``ValueError``, which says why it can't be attached."""
    if not name.startswith(("http://", "https://")):
        return load_file(name)
    try:
        return FileContent(name)
    except ValueError:
        raise ValueError("a URL must end in its file's type, such as .pdf; download it, and give the path") from None


def load_file(name: str) -> FileContent:
    """Raises ``ValueError``, which says why it can't be read."""
    path = Path(os.path.expanduser(name))  # Path's own method raises for an unknown user.
    try:
        if path.exists() and not path.is_file():  # Reading a device or a pipe might never end.
            raise ValueError(f"{name} is not a regular file")
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"{name} is larger than {_MAX_BYTES // 1_000_000} MB")
        return FileContent(path)
    except OSError as error:
        raise ValueError(f"can't read {name}: {error.strerror}") from None
