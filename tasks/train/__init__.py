"""Training models on stored features."""
