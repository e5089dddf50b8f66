"""Searching a catalog, and making thumbnails."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from reelmill.api.handle import Handle
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.text_file import read_bytes
from reelmill.scoring import Location, path_of

if TYPE_CHECKING:
    from reelmill.tasks.search.engine import Engine
    from reelmill.tasks.search.query import Hit, Query


class Searching(Handle):
    def search(
        self,
        query: str = "",
        *,
        image: Location | bytes | None = None,
        out: Location | None = None,
        handles: float = 0,
        **options: Any,
    ) -> list["Hit"]:
        """`options` are the keys of a query, such as `by`, `top` and `feedback`: see docs/search.md.

        With `out`, the hits are merged into spans, cut at their shots' boundaries, and written as an edit list.
        """
        if out is None:
            if handles:
                raise InputError("handles are for an edit list; name its file with --out")
            return self._engine().search(*self._question(query, image, options))
        from reelmill.tasks.export.edit_list import check_edit_list, write_hits

        file = Path(out).expanduser()
        self._store.check_exists()
        check_edit_list(self._store, file, handles)
        hits = self._engine().search(*self._question(query, image, {**options, "spans": False}))
        return write_hits(self._store, hits, file, handles)

    def map(self, query: str = "", *, image: Location | bytes | None = None, **options: Any) -> list[dict[str, Any]]:
        """The best clips, arranged by likeness on an 8 x 8 grid."""
        return self._engine().map(*self._question(query, image, options))

    def summary(self, video: Location) -> list["Hit"]:
        return self._engine().summary(os.fspath(video))

    def context(self, video: Location, clip: int, *, around: int = 5) -> list["Hit"]:
        return self._engine().context(os.fspath(video), clip, around)

    def prompts(self, start: str) -> list[dict[str, Any]]:
        """Words that begin with `start`, each with its best clips."""
        return self._engine().prompts(start)

    def fields(
        self, query: str = "", *, field: str = "", start: str = "", values: int = 10, **options: Any
    ) -> dict[str, Any]:
        """The fields, each with its commonest `values` among the videos that the query's filters let through.

        With `field`, only that one, and with `start`, only the values in which a word begins so.
        """
        from reelmill.tasks.search.facets import facets

        engine = self._engine()
        return facets(engine, self._question(query, None, options)[0], field=field, start=start, values=values)

    def search_topics(
        self,
        topics: Location,
        *,
        by: Literal["clip", "video"] = "clip",
        top: int = 1000,
        shots: Location | None = None,
        out: Location | None = None,
        where: str = "",
    ) -> list[dict[str, Any]]:
        """Rank every topic of a file, and write the run to `out` in the form that its suffix names.

        A topic may hold filters on metadata, and those of `where` hold for all.
        """
        from reelmill.data_catalog.trec import run_format, write_run
        from reelmill.tasks.search.topics import rank_topics

        if out:
            run_format(Path(out))
            if os.path.abspath(out) in [os.path.abspath(given) for given in (topics, shots) if given]:
                raise InputError(f"{out}: this is an input, and would be overwritten; choose another name")
        results = rank_topics(
            self._store, self._encoder(), os.fspath(topics), by=by, top=top, shots_file=path_of(shots), where=where
        )
        if out:
            write_run(Path(out), results)
        return results

    def thumbnail(self, video: Location, sentence: str | None = None, *, out: Location | None = None) -> dict[str, Any]:
        """Without a sentence, the catalog's own for this video is used, if it has one."""
        from reelmill.tasks.thumbnails.one_thumbnail import thumbnail

        self._store.check_exists()
        video_id = VideoNames(self._store).require(os.fspath(video))
        return thumbnail(self._store, video_id, sentence, Path(out).expanduser() if out else None)

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8765,
        token: str | None = None,
        no_token: bool = False,
        hide_paths: bool = False,
        fields: str | Sequence[str] | None = None,
        tasks: Location | None = None,
        log_searches: bool = False,
        ready: Callable[[dict[str, str]], None] = lambda address: print(address["url"], flush=True),
    ) -> None:
        """Serve the search page until interrupted. `ready` is given its `url` and, unless `no_token`, its `token`."""
        from reelmill.web.server import serve

        serve(
            self._store,
            host=host,
            port=port,
            token=token,
            no_token=no_token,
            hide_paths=hide_paths,
            fields=fields,
            tasks=path_of(tasks),
            log_searches=log_searches,
            ready=ready,
        )

    def _engine(self) -> "Engine":
        from reelmill.tasks.search.corpus import open_corpus
        from reelmill.tasks.search.engine import Engine

        return Engine(open_corpus(self._store))

    @staticmethod
    def _question(text: str, image: Location | bytes | None, options: dict[str, Any]) -> tuple["Query", bytes | None]:
        from reelmill.tasks.search.engine import MAX_PICTURE_BYTES
        from reelmill.tasks.search.query import Query

        is_file = image is not None and not isinstance(image, bytes)
        return Query.of(text, **options), read_bytes(str(image), MAX_PICTURE_BYTES) if is_file else cast(
            bytes | None, image
        )
