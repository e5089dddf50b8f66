"""The catalog on disk, recipes, and readers for the files that users bring."""
