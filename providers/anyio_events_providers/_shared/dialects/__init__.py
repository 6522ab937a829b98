"""Fits any JSON Schema to the part of JSON Schema that an API takes, which is its dialect.

Fitting never hides anything from the model: a keyword that has to go is quoted in the description. What the model
writes is validated against the caller's own schema, never against the fitted one.

Whatever the dialect, the result is in the plainest form of draft 2020-12:

- Every reference is ``#`` or ``#/$defs/name``, and resolves. The root is not a reference.
- An ``enum`` or a ``const`` has a ``type``, and so has a schema with ``properties`` or ``items``.
- An array has ``items``, which is an object.
- A property's schema is an object, not a boolean.
- Older spellings (``definitions``, ``dependencies``, ``nullable``, a list of ``items``, boolean bounds) have become the
  current ones.
"""

from ._dialect import CLAUDE_OUTPUT, Dialect
from ._fit import fit_output, fit_tool, in_words

__all__ = ["CLAUDE_OUTPUT", "Dialect", "fit_output", "fit_tool", "in_words"]
