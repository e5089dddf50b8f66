"""int8 linear layers for an x86 CPU without VNNI, which add up in 16 bits."""
