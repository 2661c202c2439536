"""Multilevel fits, adjusted as fits of their groups' marginal likelihoods. See docs/methods.md."""
