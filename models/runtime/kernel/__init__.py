"""A transformer's layers in integers, as machine code that llvmlite builds for this CPU."""
