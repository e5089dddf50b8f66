"""Word vectors: GloVe's text, word2vec's text and binary, or a BigFile. Each may be gzipped or in a zip."""

import io
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import IO

import fsspec
import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.published_features import read_bigfile

COMMON_WORDS = 50_000  # files list the commonest first; these are kept for queries that no caption foresaw
LONGEST_LINE = 1024**2

Entry = tuple[bytes, bytes | np.ndarray]  # text is parsed only if its word is kept


def split_member(name: str) -> tuple[str, str]:
    """`x.zip/y` is the member `y` of the file `x.zip`. Any other name is a file, with no member."""
    archive, is_zip, member = name.partition(".zip/")
    return (f"{archive}.zip", member) if is_zip else (name, "")


def read_word_vectors(path: str, wanted: Collection[str]) -> tuple[list[str], np.ndarray]:
    """Lower-case words and their (words, dim) vectors. Of `Dog` and `dog`, the second counts."""
    kept: dict[str, np.ndarray] = {}
    try:
        with ExitStack() as stack:
            for number, (spelling, values) in enumerate(_entries(path, stack)):
                word = (typed := spelling.decode(errors="replace")).lower()
                if (number < COMMON_WORDS or word in wanted or word in kept) and (typed == word or word not in kept):
                    kept[word] = np.array(values.split() if isinstance(values, bytes) else values, np.float32)
        vectors = np.stack(list(kept.values()))
        if not vectors.size or not np.isfinite(vectors).all():
            raise ValueError
    except InputError:
        raise
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: these are not GloVe or word2vec vectors, or are cut short; get them again"
        ) from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror or error}); check the path") from error
    return list(kept), vectors


def _entries(path: str, stack: ExitStack) -> Iterator[Entry]:
    if os.path.isdir(path):
        words, vectors = read_bigfile(path)
        yield from zip(map(str.encode, words), vectors, strict=True)
        return
    file = io.BufferedReader(_opened(path, stack), LONGEST_LINE)  # type: ignore[type-var]
    first = file.readline(LONGEST_LINE).removeprefix(b"\xef\xbb\xbf")
    fields = first.split()
    if len(fields) != 2 or not all(map(bytes.isdigit, fields)):
        to_come = 0
        dim = len(fields) - 1
        yield _text_entry(first, dim)
    else:
        to_come, dim = map(int, fields)
        if _is_binary(file.peek(LONGEST_LINE), dim):
            yield from (_binary_entry(file, dim) for _ in range(to_come))
            return
    for line in filter(bytes.strip, iter(lambda: file.readline(LONGEST_LINE), b"")):
        to_come -= 1
        yield _text_entry(line, dim)
    if to_come > 0:
        raise EOFError


def _opened(path: str, stack: ExitStack) -> IO[bytes]:
    file, member = split_member(path)
    if not file.endswith(".zip"):
        return stack.enter_context(fsspec.open(path, compression="infer"))
    zipped = zipfile.ZipFile(stack.enter_context(fsspec.open(file)))
    if not member and len(names := zipped.namelist()) != 1:
        raise InputError(f"{path}: it holds {', '.join(names[:6])}; add a slash and the name of one")
    return zipped.open(member or zipped.namelist()[0])


def _is_binary(start: bytes, dim: int) -> bool:
    try:
        return len(list(map(float, start.partition(b"\n")[0].split()[1:]))) != dim
    except ValueError:
        return True


def _text_entry(line: bytes, dim: int) -> Entry:
    word, values = line.split(None, 1)
    if values.rstrip().count(b" ") >= dim:  # a few of GloVe's words hold spaces
        word, *numbers = line.rsplit(None, dim)
        values = b" ".join(numbers)
    return word, values


def _binary_entry(file: IO[bytes], dim: int) -> Entry:
    word = b"".join(iter(lambda: file.read(1).strip(b" "), b""))
    return word.strip(), np.frombuffer(file.read(4 * dim), "<f4", dim)
