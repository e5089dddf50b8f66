"""From a listing to committed clips."""
