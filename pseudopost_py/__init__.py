"""Calibrated pseudo-posteriors, cut posteriors and posterior updating for Stan.

A Python port of Mark Lai's R package pseudopost. The public names are listed in `__init__.pyi` and
imported on first use, so importing the package is quick and installs nothing.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
