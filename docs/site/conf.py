"""Sphinx's settings for `make docs`. The source folder is the whole checkout."""

import sys
from pathlib import Path

import pseudopost_py

sys.path.insert(0, str(Path(__file__).parent))

project = "pseudopost-py"
release = pseudopost_py.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "navigation",
    "outputs",
    "reference",
]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/*", "vignettes/*.md"]
nitpicky = True
smartquotes_action = "D"  # Dashes only: the quotes around an argument's choices must stay straight.

myst_enable_extensions = ["attrs_block"]
myst_heading_anchors = 4  # the same anchors as a Git host makes

default_role = "literal"  # Docstrings mark code with single backticks, as Markdown does.
add_module_names = False
autodoc_typehints = "none"  # They name private aliases; the docstrings say what is accepted.
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style"), ("Raises", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
