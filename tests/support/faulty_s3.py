"""A proxy on loopback, through which a test disturbs the requests to its S3 server."""

import http.client
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import fsspec
import pytest


@contextmanager
def s3_at(endpoint):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        yield


class Exchange(BaseHTTPRequestHandler):
    """`disturb` is given each one first. It may change `headers`, or set `refusal` or `drop_after_bytes`."""

    refusal = drop_after_bytes = None

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.disturb(self)
        if self.refusal:
            status, code = self.refusal
            data = f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode()
            headers = [("content-length", len(data))]
        else:
            upstream = http.client.HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
            del self.headers["expect"]
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            status = answer.status
            headers = answer.getheaders()
            data = answer.read()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data[: self.drop_after_bytes])

    def handle_expect_100(self):
        self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return True

    def end_headers(self):
        self.close_connection = True
        self.send_header("connection", "close")
        super().end_headers()

    protocol_version = "HTTP/1.1"
    do_GET = do_HEAD = do_PUT = do_DELETE = relay


@contextmanager
def disturbed(disturb):
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.disturb = disturb
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            with s3_at(f"http://127.0.0.1:{server.server_port}"):
                yield
        finally:
            server.shutdown()
