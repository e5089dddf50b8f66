"""How a network runs on a CPU or a GPU."""
