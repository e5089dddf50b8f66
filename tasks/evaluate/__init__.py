"""Scoring search and thumbnails against labels."""
