"""Turning a video file into one picture for each clip."""
