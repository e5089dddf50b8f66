"""An S3 server on loopback, behind a relay that delays each request and logs it. It needs seaweedfs's `weed`.

`python slow_s3.py PORT TO_PORT LOG` is that relay.
"""

import asyncio
import os
import re
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from services import free_port, running

DELAY_S = 0.02
START_WITHIN_S = 90
BUCKET = "archive"
REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1.1\r\n")
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "benchmark",
    "AWS_SECRET_ACCESS_KEY": "benchmark",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def slow_s3(folder: Path, log: Path):
    """The server's own address, and the relay's. It takes CREDENTIALS, and keeps its objects in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    ports = {f"{p}.port{kind}": free_port() for p in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")}
    options = {**ports, "dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
    options |= {"master.volumeSizeLimitMB": 1024, "volume.max": 64, "volume.minFreeSpace": 0, "s3.port.iceberg": 0}
    direct = f"http://127.0.0.1:{ports['s3.port']}"
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (
        running(command, cwd=folder, env=os.environ | CREDENTIALS),
        running([sys.executable, __file__, port := free_port(), ports["s3.port"], log]),
    ):
        for _ in range(START_WITHIN_S):
            with suppress(ConnectionError):
                put(HTTPConnection("127.0.0.1", ports["s3.port"]), "", b"")
                if put(HTTPConnection("127.0.0.1", ports["s3.port"]), "/ready", b"1"):
                    break
            time.sleep(1)
        else:
            sys.exit("seaweedfs takes no writes; see its log in TMPDIR")
        yield direct, f"http://127.0.0.1:{port}"


def put(connection: HTTPConnection, key: str, data: bytes) -> bool:
    """For many small objects, on which an S3 client would spend several times as long."""
    request = AWSRequest("PUT", f"http://{connection.host}:{connection.port}/{BUCKET}{key}", data=data)
    S3SigV4Auth(Credentials("benchmark", "benchmark"), "s3", "us-east-1").add_auth(request)
    connection.request("PUT", f"/{BUCKET}{key}", data, dict(request.headers))
    answer = connection.getresponse()
    answer.read()
    return answer.status == 200


def logged_requests(log: Path) -> list[tuple[float, str]]:
    """When each came, and its kind."""
    return [(float(line.split()[0]), line.split()[1]) for line in log.read_text().splitlines()]


async def _relay(port: int, to_port: int, log) -> None:
    async def copy(reader, writer, is_asking):
        with suppress(ConnectionError):
            while data := await reader.read(1024**2):
                if is_asking and (request := REQUEST.match(data)):
                    kind = "LIST" if b"list-type=" in request[2] else request[1].decode()
                    kind = "COPY" if b"x-amz-copy-source:" in data[:4096] else kind
                    print(time.time(), kind, request[2].decode(), file=log, flush=True)
                    await asyncio.sleep(DELAY_S)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", to_port, limit=1024**2)
        await asyncio.gather(copy(reader, far_writer, True), copy(far_reader, writer, False))

    await (await asyncio.start_server(connect, "127.0.0.1", port, limit=1024**2)).serve_forever()


if __name__ == "__main__":
    with open(sys.argv[3], "w") as file:
        asyncio.run(_relay(int(sys.argv[1]), int(sys.argv[2]), file))
