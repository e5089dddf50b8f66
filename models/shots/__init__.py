"""Finding cuts, dissolves, fades and wipes among tiny pictures."""
