"""Speech as timed text, by Whisper (Radford et al., 2022)."""
