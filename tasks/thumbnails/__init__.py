"""Choosing and rendering thumbnails."""
