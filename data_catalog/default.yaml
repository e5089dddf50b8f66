# SigLIP 2 and zero-shot thumbnails: every key is at its default.
