"""Where in a recording someone speaks."""
