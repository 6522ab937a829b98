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
napoleon_use_ivar = True
python_maximum_signature_line_length = 100
