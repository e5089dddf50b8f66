"""A Prefect server that lives until its stdin closes, so that even a killed run leaves none behind.

After a first line on stdin it opens its database, and prints its URL once it answers. It records runs in Prefect's
usual database, and schedules nothing.
"""

import asyncio
import gc
import os
import socket
import sys

USED_ROUTES = ("/csrf-token", "/flows", "/flow_runs", "/admin", "/events", "/logs", "/artifacts")


async def serve() -> None:
    gc.disable()  # collecting while a large package is imported takes a third of the time and frees nothing
    from prefect.settings import get_current_settings

    if get_current_settings().api.url:  # a profile names a server, so none is needed
        return
    import uvicorn
    from filelock import FileLock
    from prefect.server.api import server as api

    # FastAPI prepares each router that a request is tried on, which for all of them takes a third of a second.
    api.API_ROUTERS = tuple(sorted(api.API_ROUTERS, key=lambda router: router.prefix not in USED_ROUTES))
    server = uvicorn.Server(
        uvicorn.Config(api.create_app(ephemeral=True), log_level="critical", timeout_graceful_shutdown=1)
    )
    if not (sys.stdin.isatty() or sys.stdin.readline()):
        return
    listener = socket.create_server(("127.0.0.1", 0))
    with FileLock(get_current_settings().home / "reelmill.lock"):  # two first runs must not both make the database
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.01)
    gc.freeze()
    gc.enable()
    if server.started:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        server.should_exit = True
    await serving


if __name__ == "__main__":
    asyncio.run(serve())
    os._exit(0)  # tearing the interpreter down would keep the run waiting for a second
