"""From clip similarities to rankings."""
