import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.stand_ins import write_c3d, write_timm
from support.tiny_model import write_tiny_model

from reelmill import ModelError
from reelmill.models import vectors
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import cpu, hub, receipts
from reelmill.models.runtime.conversions import load_converted
from reelmill.models.runtime.kernel import targets

DAMAGES = {
    "half zeroed": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REELMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "cache"


@pytest.fixture
def hashed(monkeypatch):
    files = []
    checksum = receipts.checksum
    monkeypatch.setattr(receipts, "checksum", lambda path: files.append(path) or checksum(path))
    return files


def hide_writes(monkeypatch):
    """As when the disk itself spoils a file."""
    monkeypatch.setattr(receipts, "receipt_for", lambda files: files[0].parent.name)


class Toy:
    def __init__(self):
        self.conversions = 0

    def convert(self, folder):
        self.conversions += 1
        (folder / "graph").write_text("graph")
        (folder / "weights").write_text("weights")

    def load(self, answer=list):
        return load_converted("toy", self.convert, lambda folder: (folder / "weights").read_text(), answer)


def fresh_encoder(family, path):
    return load_encoder.__wrapped__(EncoderId(family, str(path), hub.current_revision(str(path))))


def encode_picture(encoder, tower=None):
    view = encoder.view
    tower = tower or encoder.picture_model(threads=1, device="cpu", exact=True).lanes[0]
    return tower(cpu.synthetic_pictures(view.side)[:1].repeat(view.frames, axis=0)[None])


def use_of(kind, folder, monkeypatch):
    """A function that loads the model anew and runs it."""
    if kind == "widening":
        inputs = {"vectors": np.eye(3, dtype=np.float16), "rows": np.array([2, 0])}
        return lambda: vectors._widening.__wrapped__().run(None, inputs)[0]
    if kind in ("timm", "c3d"):
        path = write_timm(folder, 0) if kind == "timm" else write_c3d(folder)
        return lambda: encode_picture(fresh_encoder(kind, path))
    wide = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1}
    write_tiny_model(folder, 0, vision=wide, text=wide)
    tower, precision = kind.split()
    if tower == "text":
        return lambda: fresh_encoder("siglip", folder).encode_sentences(["a dog"], in_bulk=precision == "int8")
    if tower == "kernel" and not targets.supported():
        pytest.skip("it needs Linux and a CPU with AVX2")
    path = targets.supported()[0] if tower == "kernel" else precision
    return lambda: encode_picture(encoder := fresh_encoder("siglip", folder), encoder.cpu_tower(path))


@pytest.mark.parametrize("silently", [False, True], ids=["written", "silently"])
@pytest.mark.parametrize(
    "kind", ["text fp32", "text int8", "pictures fp32", "pictures int8", "kernel int8", "timm", "c3d", "widening"]
)
def test_a_model_with_half_of_its_weights_zeroed_is_made_again(cache, tmp_path, monkeypatch, kind, silently):
    if silently:
        hide_writes(monkeypatch)
    use = use_of(kind, tmp_path / "model", monkeypatch)
    expected = use()
    largest = max(cache.glob("graphs-*/*/[!.]*"), key=os.path.getsize)
    largest.write_bytes(DAMAGES["half zeroed"](largest.read_bytes()))
    np.testing.assert_array_equal(use(), expected)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["graph", "weights", ".checksums"])
def test_any_damage_is_mended_even_where_the_answer_and_the_modified_time_stay(cache, name, damage):
    toy = Toy()
    toy.load()
    (file,) = cache.glob(f"graphs-*/toy/{name}")
    before = file.stat()
    time.sleep(0.02)  # a tick of the file system's clock
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (toy.load(), toy.load(), toy.conversions) == ("weights", "weights", 2)


def test_a_converted_model_that_lost_a_file_is_made_again(cache):
    toy = Toy()
    toy.load()
    next(cache.glob("graphs-*/toy/graph")).unlink()
    assert (toy.load(), toy.load(), toy.conversions) == ("weights", "weights", 2)


def test_a_damaged_verdict_on_precision_is_reached_again(cache, monkeypatch):
    def load(precision):
        return lambda pictures: np.array([[1, 0] if precision == "fp32" else [0, 1]])

    hide_writes(monkeypatch)
    assert cpu.fastest_faithful("trial", ["int8"], load, 32) == "fp32"
    next(cache.rglob("path")).write_text("int8")
    assert cpu.fastest_faithful("trial", ["int8"], load, 32) == "fp32"


def test_machines_that_round_differently_share_one_conversion_and_then_hash_nothing(hashed):
    toy = Toy()
    machines = [lambda model: [0.5], lambda model: [0.5001]]
    for answer in machines:
        toy.load(answer)
    hashed.clear()
    for answer in machines:
        toy.load(answer)
    assert (toy.conversions, hashed) == (1, [])


def test_loads_at_the_same_time_convert_once():
    toy = Toy()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: toy.load(), range(4))) == ["weights"] * 4
    assert toy.conversions == 1


@pytest.mark.parametrize("filled", [False, True])
def test_a_read_only_cache_is_used_as_far_as_it_goes_and_the_rest_is_done_once(cache, monkeypatch, hashed, filled):
    toy = Toy()
    if filled:
        toy.load()
        time.sleep(0.02)
        next(cache.rglob("weights")).touch()  # as copying the cache does
    create = tempfile.TemporaryFile

    def refuse(dir):  # permissions would not stop root
        if Path(dir).is_relative_to(cache):
            raise PermissionError(dir)
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    before = set(filter(Path.is_file, cache.rglob("*")))
    assert toy.load() == "weights"
    hashed.clear()
    assert (toy.load(), toy.conversions, hashed) == ("weights", 1, [])
    assert set(filter(Path.is_file, cache.rglob("*"))) == before


def test_a_temporary_cache_that_others_can_write_is_refused(cache, tmp_path):
    cache.touch()
    (shared := tmp_path / f"reelmill-cache-{os.getuid()}").mkdir()
    shared.chmod(0o777)
    with pytest.raises(ModelError, match="set REELMILL_CACHE"):
        Toy().load()
