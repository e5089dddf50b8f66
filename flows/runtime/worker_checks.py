"""What a worker of an existing cluster must prove before it is given work."""

import asyncio
import uuid

import httpx

from reelmill.data_catalog.location import Folder, filesystem
from reelmill.data_catalog.lock import WRITERS


async def access_problem(paths: list[str], prefect_url: str) -> str | None:
    """The first of `paths` is the catalog, which must be writable too."""
    return await asyncio.to_thread(_access_problem, paths, prefect_url)


def _access_problem(paths: list[str], prefect_url: str) -> str | None:
    for path in paths:
        try:
            fs, inner = filesystem(path)
            fs.info(inner)
            if path == paths[0]:
                probe = f"{WRITERS}/.{uuid.uuid4().hex}"
                Folder(path).write(probe)
                Folder(path).delete(probe)
        except Exception as error:  # each store's client has errors of its own
            return f"cannot use {path} ({type(error).__name__}); give it the same mounts and credentials"
    try:
        httpx.get(f"{prefect_url}/health", timeout=10)
    except httpx.TransportError:
        return "cannot reach the Prefect server; set PREFECT_API_URL to one that every worker can reach"
    return None
