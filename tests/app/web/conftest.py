import json
import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from support.media import write_video
from support.processes import BIN, started

import reelmill

TOKEN = "a-token-for-tests"


@contextmanager
def announced(folder, *options, **settings):
    """A server, and what it prints. `settings` are added to its environment."""
    command = BIN / "reelmill", "serve", "--catalog", folder, "--port", 0, "--json", *options
    with started(*command, stdout=subprocess.PIPE, env=os.environ | settings) as server:
        yield json.loads(server.stdout.readline())


@contextmanager
def serving(folder, *options):
    with announced(folder, "--token", TOKEN, *options) as address:
        headers = {"authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=address["url"], headers=headers, timeout=60, trust_env=False) as client:
            yield address["url"], client


@pytest.fixture(scope="module")
def site(tmp_path_factory, tiny, prefect_server):
    """A served catalog whose names would do harm as markup, with one video that no browser can play."""
    root = tmp_path_factory.mktemp("site")
    archive = root / "archive"
    catalog = reelmill.Catalog(root / "catalog")
    hostile = "<img src=x onerror=alert(1)>"
    write_video(archive / "talks" / f"{hostile}.mp4", range(12))
    write_video(archive / "old.ts", range(20, 28))
    (archive / f"empty {hostile}.mp4").touch()
    (root / "hints.csv").write_text("video,caption,start,end\nold,first hint,4,8\nold,second hint,4,8\n")
    catalog.run(archive, recipe=tiny)
    with serving(root / "catalog", "--tasks", root / "hints.csv") as (url, client):
        yield SimpleNamespace(**locals(), token=TOKEN, serving=serving, announced=announced, folder=root / "catalog")
