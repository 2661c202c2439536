"""Cut and semi-modular posteriors, and learning rates."""
