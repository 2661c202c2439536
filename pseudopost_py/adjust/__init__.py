"""Stan."""
