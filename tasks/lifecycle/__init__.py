"""Which videos and which recipe are live."""
