import hashlib
import time

import huggingface_hub
import pytest

from reelmill import ModelError
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub, receipts

MODEL = EncoderId("siglip", "owner/model", "a" * 40)
CONTENT = b"hello\n"
CHECKSUMS = [hashlib.sha256(CONTENT).hexdigest(), "ce013625030ba8dba906f756967f9e9ca394464a"]  # `git hash-object`


@pytest.fixture(params=CHECKSUMS, ids=["large file", "small file"])
def download(request, tmp_path, monkeypatch):
    """One file in a hub cache of our own."""
    monkeypatch.setenv("REELMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    file = tmp_path / "models--owner--model" / "snapshots" / MODEL.revision / "file"
    file.parent.mkdir(parents=True)
    (tmp_path / "models--owner--model" / "blobs").mkdir()
    file.symlink_to(f"../../blobs/{request.param}")
    file.write_bytes(CONTENT)
    time.sleep(0.02)  # a tick of the file system's clock
    return file


def serve(monkeypatch, file, content):
    def fetch(*arguments, revision, force_download):
        if content is None:
            raise ConnectionError
        time.sleep(0.02)
        file.write_bytes(content)
        return str(file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)


def test_a_download_is_hashed_once_and_fetched_again_when_it_is_damaged(download, monkeypatch):
    serve(monkeypatch, download, None)
    assert hub.model_file(MODEL, "file") == download
    with monkeypatch.context() as patch:
        patch.setattr(hub, "_matches", None)
        assert hub.model_file(MODEL, "file") == download
    download.write_bytes(bytes(len(CONTENT)))
    serve(monkeypatch, download, CONTENT)
    assert hub.model_file(MODEL, "file").read_bytes() == CONTENT


@pytest.mark.parametrize(("served", "message"), [(None, "could not download it again"), (b"jello\n", "so is a new")])
def test_a_download_that_cannot_be_mended_is_named(download, monkeypatch, served, message):
    download.write_bytes(bytes(len(CONTENT)))
    serve(monkeypatch, download, served)
    with pytest.raises(ModelError, match=f"{download}: this downloaded file is damaged.*{message}"):
        hub.first_file(MODEL, "other", "file")


def test_a_conversion_does_not_trust_the_receipt_of_its_weights(download, monkeypatch):
    download.write_bytes(bytes(len(CONTENT)))
    receipts.keep(receipts.receipt_for([download]))  # as when the disk itself spoils a file
    serve(monkeypatch, download, CONTENT)
    hub.check_downloads(MODEL, ["file"])
    assert download.read_bytes() == CONTENT
