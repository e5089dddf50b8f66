"""What stored rows and the code that makes them agree on. It imports nothing, so that decoders start quickly."""

CLIP_SECONDS = 2
MAX_HOURS = 48  # of one video
