"""Where the word vectors or the RoBERTa that a training names are."""

from reelmill.data_catalog.word_vectors import split_member
from reelmill.models.runtime import hub


def located(name: str) -> str:
    """A path or URL for `read_word_vectors`. A file on the hub is downloaded."""
    file, member = split_member(name)
    return hub.word_vector_file(file) + (f"/{member}" if member else "")


def stamp_of(name: str | None) -> list[tuple[int, int]]:
    return hub.local_stamp(split_member(name)[0]) if name else []
