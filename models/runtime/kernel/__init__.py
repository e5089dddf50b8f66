"""A transformer's attention and MLP blocks in int8, as machine code that llvmlite builds for this CPU."""
