"""Exact shots: of a whole video as a step, or around a few spans on demand."""
