"""Models and scoring maths."""
