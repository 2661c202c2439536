"""Cut and semi-modular posteriors (Frazier & Nott, arXiv 2202.09968).

φ is the parameter that module one shares, and η is everything else in module two's program.
"""
