"""Cut and semi-modular posteriors (Frazier & Nott 2025, doi:10.1214/24-BA1448).

φ is the parameter that module one shares, and η is everything else in module two's program.
"""
