"""Guided-DVTG (Rochan et al., 2020), and a variant of it that works in a joint space."""
