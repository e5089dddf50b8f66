"""A Prefect server that lives until its stdin closes, so that even a killed run leaves none behind.

After a first line on stdin it opens its database, and prints its URL once it answers. It records runs in Prefect's
usual database, and schedules nothing.
"""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any

# What a run asks for. Preparing the other routes would take half a second, so they wait until one is wanted.
USUAL_ROUTES = ("/health", "/csrf-token", "/flows", "/flow_runs", "/admin", "/events", "/logs", "/artifacts")


def _app() -> tuple[Callable[..., Any], AbstractAsyncContextManager[Any]]:
    """With its lifespan, which opens the database and runs the services that record events."""
    from prefect.server.utilities.server import PrefectRouter
    from prefect.settings import Settings

    put_off: list[Callable[[], None]] = []
    add_route = PrefectRouter.add_api_route

    def add_if_usual(router: PrefectRouter, *route: Any, **options: Any) -> None:
        if router.prefix in USUAL_ROUTES:
            add_route(router, *route, **options)
        else:
            put_off.append(partial(add_route, router, *route, **options))

    PrefectRouter.add_api_route = add_if_usual
    Settings.hash_key = lambda _: ""  # type: ignore[method-assign, assignment]  # it is slow, and tells apps apart
    from prefect.server.api.server import create_app

    prefects = create_app(ephemeral=True)

    async def app(scope: dict[str, Any], *channels: Any) -> None:
        if "path" in scope and "/" + scope["path"].removeprefix("/api/").partition("/")[0] not in USUAL_ROUTES:
            while put_off:
                put_off.pop(0)()
        await prefects(scope, *channels)

    return app, prefects.router.lifespan_context(prefects)


async def serve() -> None:
    gc.disable()  # collecting while a large package is imported takes a third of the time and frees nothing
    from prefect.settings import get_current_settings

    if get_current_settings().api.url:  # a profile names a server, so none is needed
        return
    import uvicorn
    from filelock import FileLock

    app, services = _app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="off", timeout_graceful_shutdown=1))
    if not (sys.stdin.isatty() or sys.stdin.readline()):
        return
    listener = socket.create_server(("127.0.0.1", 0))
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Prefect's services are not left to uvicorn, so that the run waits for both to stop at once, and not in turn.
    async with AsyncExitStack() as stack:
        with FileLock(get_current_settings().home / "reelmill.lock"):  # two first runs must not both make the database
            await stack.enter_async_context(services)
        serving = asyncio.create_task(server.serve([listener]))
        gc.freeze()
        gc.enable()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        server.should_exit = True
    await serving


if __name__ == "__main__":
    asyncio.run(serve())
    os._exit(0)  # tearing the interpreter down would keep the run waiting for a second
