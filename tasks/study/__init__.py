"""Studying how search is used: known-item tasks, their logs, simulated users, and the analysis."""
