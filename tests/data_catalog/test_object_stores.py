"""Objects that change, connections that drop, and servers that are not AWS's."""

import io
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.faulty_s3 import disturbed, s3_at
from support.processes import free_port, started, wait_until

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.keyframes import KeyframeReader
from reelmill.data_catalog.location import Folder, normalise
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.text_file import read_text
from reelmill.tasks.ingest.fetch import local_copy

MIB = 1024**2


@pytest.fixture
def put(bucket):
    """Writes as another machine would, past any proxy."""
    client = boto3.client("s3")
    return lambda key, data: client.put_object(Bucket=bucket.removeprefix("s3://"), Key=key, Body=data)


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs `weed`, from conda-forge's seaweedfs")
    folder = tmp_path_factory.mktemp("seaweed")
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.minFreeSpace": 0,
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with started(*command, port=ports["s3.port"], cwd=folder):
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        client = boto3.client("s3", endpoint_url=endpoint)

        def takes_writes():
            with suppress(client.exceptions.ClientError):
                client.create_bucket(Bucket="second")
            with suppress(client.exceptions.ClientError):
                return client.put_object(Bucket="second", Key="ready", Body=b"1")

        wait_until(takes_writes, "seaweedfs to take writes")
        yield endpoint


@pytest.fixture(params=["moto", "seaweedfs"])
def remote(request):
    if request.param == "moto":
        yield Folder(request.getfixturevalue("bucket"))
        return
    with s3_at(request.getfixturevalue("seaweed")):
        yield Folder(f"s3://second/{os.urandom(4).hex()}")


def keyframes(*jpegs):
    file = io.BytesIO()
    pq.write_table(pa.table({"video_id": ["v"] * len(jpegs), "jpeg": jpegs}), file, row_group_size=1)
    return file.getvalue()


def test_a_large_shard_that_is_replaced_meanwhile_is_read_as_one_version(bucket, put):
    jpeg = os.urandom(51 * MIB)
    put("keyframes/0.parquet", keyframes(jpeg))
    gets = []

    def replace_between_parts(request):
        if request.command == "GET" and not request.headers.get("range", "bytes=0-").startswith("bytes=0-"):
            put("keyframes/0.parquet", keyframes(jpeg, b"another" * 1000))
        gets.append(request.command)

    with disturbed(replace_between_parts):
        assert Store(bucket).read_shard("keyframes", "0", ["jpeg"])["jpeg"].to_pylist() == [jpeg]
    assert gets == ["GET"]


def test_a_keyframe_comes_from_the_new_shard_once_the_open_one_is_replaced(remote):
    remote.write("keyframes/0.parquet", keyframes(*(os.urandom(100_000) for _ in range(3))))
    reader = KeyframeReader(Store(remote.url))
    assert len(reader.keyframe("0", "v", 0)) == 100_000
    remote.write("keyframes/0.parquet", keyframes(b"first", b"second", b"third"))
    assert reader.keyframe("0", "v", 2) == b"third"


def test_a_large_download_resumes_after_each_dropped_connection(bucket, put):
    put("big.mp4", video := os.urandom(52 * MIB))
    starts = []

    def drop_each_range_once(request):
        if request.command == "GET":
            start = request.headers.get("range", "bytes=0-").partition("-")[0]
            request.drop_after_bytes = None if start in starts else MIB
            starts.append(start)

    with disturbed(drop_each_range_once), local_copy(f"{bucket}/big.mp4") as copy:
        assert Path(copy).read_bytes() == video
    assert starts.count("bytes=0") == 2 < len(starts)


def test_a_download_holds_little_in_memory(bucket, put):
    put("big.mp4", bytes(100 * MIB))
    Folder(bucket).exists("big.mp4")  # the client is made before memory is traced
    tracemalloc.start()
    try:
        with local_copy(f"{bucket}/big.mp4"):
            assert tracemalloc.get_traced_memory()[1] < 70 * MIB
    finally:
        tracemalloc.stop()


def test_a_video_that_is_replaced_during_its_download_is_never_spliced(bucket, put):
    put("big.mp4", bytes(52 * MIB))

    def replace_after_the_start(request):
        if not request.headers.get("range", "bytes=0-").startswith("bytes=0-"):
            put("big.mp4", b"\1" * (52 * MIB))

    with disturbed(replace_after_the_start), pytest.raises(OSError), local_copy(f"{bucket}/big.mp4"):
        pass


def test_one_of_several_exclusive_writers_wins_and_the_rest_can_read_its_file(remote):
    def write(name):
        try:
            remote.write("marker", name, exclusive=True)
        except FileExistsError:
            return "lost", remote.read("marker")
        return "won", name

    with ThreadPoolExecutor(6) as pool:
        outcomes, seen = zip(*pool.map(write, [b"a", b"b", b"c", b"d", b"e", b"f"]), strict=True)
    assert (outcomes.count("won"), len(set(seen))) == (1, 1)


def test_an_exclusive_write_that_loses_after_its_look_is_refused(remote, monkeypatch):
    remote.write("marker", b"theirs")
    looks = iter([False])
    real = Folder.exists
    monkeypatch.setattr(Folder, "exists", lambda self, name: next(looks, True) and real(self, name))
    with pytest.raises(FileExistsError):
        remote.write("marker", b"ours", exclusive=True)
    assert remote.read("marker") == b"theirs"


@pytest.mark.parametrize("other_lands", [True, False])
def test_after_a_conflict_the_other_write_decides(bucket, put, other_lands):
    refusals = iter([(409, "ConditionalRequestConflict")])

    def conflict_once(request):
        if request.command == "PUT":
            request.refusal = next(refusals, None)
            if other_lands:
                put("marker", b"theirs")

    with disturbed(conflict_once):
        try:
            Folder(bucket).write("marker", b"ours", exclusive=True)
            assert not other_lands
        except FileExistsError:
            assert other_lands
    assert Folder(bucket).read("marker") == (b"theirs" if other_lands else b"ours")


@pytest.mark.parametrize("refusal", [None, (501, "NotImplemented")])
def test_a_second_write_is_refused_by_a_server_that_has_no_conditions(bucket, refusal):
    def without_conditions(request):
        if "if-none-match" in request.headers:
            del request.headers["if-none-match"]
            request.refusal = refusal

    with disturbed(without_conditions):
        Folder(bucket).write("marker", b"first", exclusive=True)
        with pytest.raises(FileExistsError):
            Folder(bucket).write("marker", b"second", exclusive=True)
    assert Folder(bucket).read("marker") == b"first"


def test_a_write_that_is_denied_is_not_taken_for_a_duplicate(bucket):
    def deny(request):
        request.refusal = (403, "AccessDenied") if request.command == "PUT" else None

    with disturbed(deny), pytest.raises(PermissionError):
        Folder(bucket).write("marker", b"ours", exclusive=True)


def test_a_key_may_hold_two_colons(bucket, put):
    put("std::vector/a::b.mp4", b"video")
    with local_copy(f"{bucket}/std::vector/a::b.mp4") as copy:
        assert Path(copy).read_bytes() == b"video"
    assert read_text(f"{bucket}/std::vector/a::b.mp4") == "video"
    assert list(Folder(f"{bucket}/std::vector").listing()) == ["a::b.mp4"]
    assert fsspec.filesystem("s3").exists(Folder(f"{bucket}/std::vector").path("a::b.mp4"))


def test_an_azure_container_is_not_a_credential():
    url = "abfss://footage@account.dfs.core.windows.net/2024"
    assert normalise(f"{url}/") == url
    for secret in (url.replace("footage", "name:key"), f"{url}?sig=key", url.replace("abfss", "s3")):
        with pytest.raises(InputError, match="credentials"):
            normalise(secret)
