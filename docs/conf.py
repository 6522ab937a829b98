import re
from importlib import import_module

from sphinx.util.logging import getLogger

from anyio_events import __version__

project = "anyio-events"
author = "The anyio-events authors"
copyright = f"2027, {author}"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "examples"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "imported-members": True}
autodoc_preserve_defaults = True
napoleon_use_ivar = True
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

_MODULE_PATH = re.compile(r"~?\b(?:anyio_events\w*(?:\.\w+)*\._\w+|collections\.abc)\.")
_LAZY_SNAPSHOT = re.compile(r" \| tuple\[[~\w.]*Transcript, int\]")


def shorten_types(app, what, name, obj, options, lines):
    """The types of attributes come with the paths of our private modules."""
    lines[:] = [_MODULE_PATH.sub("", line) if line.startswith(":vartype") else line for line in lines]


def hide_internals(app, what, name, obj, options, signature, returns):
    """attrs writes NOTHING for a default that is computed."""
    return signature and re.sub(r"\b(NOTHING|_NO_RESULT)\b", "...", _LAZY_SNAPSHOT.sub("", signature)), returns


def check_reference(app, env):
    """autodoc leaves out aliases and constants, and says nothing of it."""
    python = env.get_domain("py")
    for module in python.modules:
        for name in getattr(import_module(module), "__all__", ()):
            if f"{module}.{name}" not in python.objects and not name.startswith("_"):
                getLogger(__name__).warning("%s.%s is not in the API reference", module, name)


def setup(app):
    app.connect("autodoc-process-docstring", shorten_types, priority=600)  # after napoleon
    app.connect("autodoc-process-signature", hide_internals)
    app.connect("env-check-consistency", check_reference)
