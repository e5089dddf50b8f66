"""Errors whose message is all that a user needs: the file, the cause and the remedy."""


class InputError(ValueError):
    """Something that the user gave is wrong. Nothing was changed."""


class SurroundingsError(RuntimeError):
    """The input is sound, but the cluster, the network or the store is not. Trying again may work."""
