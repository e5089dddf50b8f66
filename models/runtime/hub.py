"""Finding a model's files, in a folder or on the Hugging Face hub."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelmill.models.cache import writable_folder
from reelmill.models.encoders.contract import EncoderId, ModelError
from reelmill.models.runtime import receipts

# The hub's client reads these as it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("USE_HUB_KERNELS", "NO")  # or on a GPU transformers would download native code, and run it
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

CONFIG = "config.json"
WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json")
VOCABULARIES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.txt",
    "vocab.json",
)
REVISION = re.compile("[0-9a-f]{40}")


def current_revision(model: str, branch: str = "main", also: str | None = None, *, config: str = CONFIG) -> str:
    """`also` is one more file that shapes the vectors. `config` is a small file that the model has on the hub."""
    if REVISION.fullmatch(branch):
        return branch
    if not os.path.isabs(model):
        return _from_hub(model, branch, config).parent.name
    weights = ".safetensors" if any(Path(model).glob("*.safetensors")) else ".bin"
    files = sorted(p for p in Path(model).glob("*") if p.suffix in {weights, ".json", ".model"})
    files = [Path(model)] if os.path.isfile(model) else files
    if also and not os.path.isfile(also):
        raise ModelError(f"{also}: no such file; check the path in the recipe")
    if not files:
        raise ModelError(f"{model}: no model files here; name a folder written by save_pretrained()")
    return _hash_of([*files, Path(also)] if also else files)


def _hash_of(files: Sequence[Path]) -> str:
    """It is remembered under the files' places, sizes and times, since weights take seconds to read."""
    key = hashlib.sha256(repr((files, receipts.receipt_for(files))).encode()).hexdigest()[:32]
    with suppress(OSError, ModelError, UnicodeError):
        if REVISION.fullmatch(remembered := (writable_folder("revisions") / key).read_text()):
            return remembered
    revision = hashlib.sha256(b"".join(bytes.fromhex(receipts.checksum(path)) for path in files)).hexdigest()[:40]
    with suppress(OSError, ModelError):  # without it, the next load only takes longer
        (writable_folder("revisions") / key).write_text(revision)
    return revision


def check_unchanged(identity: EncoderId) -> None:
    """A hub commit cannot change, but a folder can, and its vectors would then not match the stored ones."""
    if os.path.isabs(identity.model) and current_revision(identity.model, also=identity.pca) != identity.revision:
        raise ModelError(
            f"{identity.model}: the model's files changed after the catalog was built with them; "
            "put the old files back, or index again with `reelmill run --recipe`"
        )


def model_file(identity: EncoderId, name: str) -> Path:
    if not os.path.isabs(identity.model):
        return _from_hub(identity.model, identity.revision, name)
    path = Path(identity.model, name)
    if not path.is_file():
        raise ModelError(f"{path}: no such file; the folder must hold the whole model, with its tokenizer")
    return path


def first_file(identity: EncoderId, *names: str) -> Path:
    """Of files that stand for one another. One that is on this machine comes before any download."""
    errors = []
    for name in sorted(names, key=lambda name: not _is_here(identity, name)):
        try:
            return model_file(identity, name)
        except ModelError as error:
            if _is_here(identity, name):
                raise
            errors.append(error)
    raise errors[0]


def has_file(identity: EncoderId, *names: str) -> bool:
    """Whether one of these small files can be had. A mirror may refuse an absent file as it does any other."""
    try:
        return bool(first_file(identity, *names))
    except ModelError:
        return False


def read_config(identity: EncoderId, name: str = CONFIG) -> dict[str, Any]:
    path = model_file(identity, name)
    with suppress(ValueError):
        if isinstance(config := json.loads(path.read_bytes()), dict):
            return config
    raise ModelError(f"{path}: this is no JSON object; copy the model again")


def config_if_any(identity: EncoderId) -> dict[str, Any]:
    return read_config(identity) if has_file(identity, CONFIG) else {}


def weight_files(identity: EncoderId, *, or_pickled: bool = False) -> list[Path]:
    """The model's one file of weights, or all its shards."""
    file = first_file(identity, *WEIGHTS, *(PICKLED_WEIGHTS if or_pickled else ()))
    if file.suffix != ".json":
        return [file]
    return [model_file(identity, name) for name in sorted(set(read_config(identity, file.name)["weight_map"].values()))]


def fetch_tokenizer(identity: EncoderId) -> None:
    """Into the model's folder. Without a vocabulary, transformers makes an empty tokenizer and says nothing."""
    model_file(identity, "tokenizer_config.json")
    if first_file(identity, *VOCABULARIES).name == "vocab.json":
        model_file(identity, "merges.txt")


def check_downloads(identity: EncoderId, names: Iterable[str]) -> None:
    """Read them whole, whatever their receipts say. What is made from damaged weights would pass every later check."""
    if not os.path.isabs(identity.model):
        for name in names:
            _from_hub(identity.model, identity.revision, name, trust_receipt=False)


def model_folder(model: str, revision: str | None, files: Sequence[str]) -> str:
    """A folder that holds these files of the model."""
    identity = EncoderId("", model, revision or "main")
    (folder,) = {model_file(identity, name).parent for name in files}
    return str(folder)


def word_vector_file(name: str) -> str:
    """From a path, a URL, or `owner/repository/file` on the hub."""
    if os.path.isabs(name) or "://" in name:
        return name
    repository, file = _repository_and_file(name)
    return str(_from_hub(repository, "main", file))


def offers_word_vectors(name: str) -> bool:
    """Whether `owner/repository/file` is in the cache or on the hub. Nothing is downloaded."""
    import huggingface_hub

    repository, file = _repository_and_file(name)
    with suppress(Exception):  # the client raises its HTTP library's errors as well as its own
        return bool(_downloaded(repository, "main", file) or huggingface_hub.file_exists(repository, file))
    return False


def _repository_and_file(name: str) -> tuple[str, str]:
    if len(parts := name.split("/", 2)) < 3:
        raise ModelError(
            f"{name}: no such file of word vectors; give a path, or a hub's repository and file, "
            "as in stanfordnlp/glove/glove.6B.zip/glove.6B.300d.txt"
        )
    return "/".join(parts[:2]), parts[2]


def local_stamp(name: str) -> list[tuple[int, int]]:
    """The sizes and times of a file or a folder's files, if they are on this machine."""
    if not os.path.isabs(name):
        return []
    files = filter(Path.is_file, [Path(name), *sorted(Path(name).glob("*"))])
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _is_here(identity: EncoderId, name: str) -> bool:
    if os.path.isabs(identity.model):
        return Path(identity.model, name).is_file()
    return _downloaded(identity.model, identity.revision, name) is not None


def _downloaded(model: str, revision: str, name: str) -> Path | None:
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
    except (OSError, ValueError):  # such as a name that the hub does not allow, which the download then reports
        return None
    return Path(cached) if isinstance(cached, str) else None


def _from_hub(model: str, revision: str, name: str, *, trust_receipt: bool = True) -> Path:
    import huggingface_hub

    download = functools.partial(huggingface_hub.hf_hub_download, model, name, revision=revision)
    try:
        path = _downloaded(model, revision, name) or Path(download())
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise ModelError(
            f"{model}: there is no such path, and reelmill could not download {name} from huggingface.co "
            f"({type(error).__name__}); check the name and the network, or copy the model to a folder and give that"
        ) from error
    if _is_intact(path, trust_receipt=trust_receipt):
        return path
    damaged = f"{path}: this downloaded file is damaged"
    try:
        path = Path(download(force_download=True))
    except Exception as error:
        raise ModelError(
            f"{damaged}, and reelmill could not download it again ({type(error).__name__}); "
            "check the network and that the folder can be written, or copy the model there again"
        ) from error
    if not _is_intact(path, trust_receipt=False):
        raise ModelError(f"{damaged}, and so is a new download; check the disk, and any proxy or mirror")
    return path


def _is_intact(path: Path, *, trust_receipt: bool) -> bool:
    """The hub's cache links each file to one that is named by its checksum. A plain copy has none to compare."""
    expected = path.readlink().name if path.is_symlink() else ""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", expected):
        return True
    receipt = receipts.receipt_for([path])
    if trust_receipt and receipts.exists(receipt):
        return True
    if intact := _matches(path, expected, receipt):
        receipts.keep(receipt)
    return intact


@functools.cache
def _matches(path: Path, expected: str, receipt: str) -> bool:
    """With the receipt in the key, a process reads an unchanged file once for all its conversions."""
    if len(expected) == 64:
        return receipts.checksum(path) == expected
    data = path.read_bytes()  # a small file, which git keeps itself
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest() == expected
