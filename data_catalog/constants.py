"""What stored rows and the code that makes them agree on. It imports nothing, so that decoders start quickly."""

CLIP_SECONDS = 2
MAX_HOURS = 48  # of one video
NIGHTLY = "catalog/nightly"  # the deployment
OVERDUE_HOURS = 26  # since the last run began: a day, and room for a late start or a change of the clocks

# Values of `videos.decoder_version` for a video of format 1, where it starts as null.
MISREAD = 0  # it is to be encoded again
HEADERS_READ = 1  # they show no fault
