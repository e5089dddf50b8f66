"""Steps that turn one video into rows."""
