"""What a catalog and its runs look like from outside."""
