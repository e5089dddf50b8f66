"""What a run finds out before it changes anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from reelmill.data_catalog.captions import Caption, CaptionFile, read_captions
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import among, present
from reelmill.data_catalog.metadata_file import MetadataFile
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.store import Manifest, Store
from reelmill.models import extras
from reelmill.tasks.ingest.discover import Listing, Selection, discover, distinct_sources, wants_images
from reelmill.tasks.ingest.sniff import text_files
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.lifecycle.metadata import read_given
from reelmill.tasks.lifecycle.recipes import choose_recipe
from reelmill.tasks.lifecycle.requirements import requirements_of
from reelmill.tasks.steps.contract import sidecar_suffixes
from reelmill.tasks.steps.registry import steps_of


@dataclass(frozen=True)
class Survey:
    manifest: Manifest | None  # as it was when the recipe was chosen
    recipe: Recipe
    captions: list[Caption]
    known_paths: pa.ChunkedArray  # before the listings were made
    listings: list[Listing]
    selection: Selection
    metadata: MetadataFile
    sidecar_suffixes: frozenset[str]  # that were listed

    def at_hand(self) -> Iterator[SourceFile]:
        """The listed files that this run may read."""
        for listing in self.listings:
            yield from (f for f in listing.files if self.selection.admits(f) and f.path not in listing.archived)


def selection_of(options: RunOptions) -> Selection:
    selection = Selection(options.since, options.until, options.include or (), options.exclude or (), options.limit)
    selection.check(prune=options.prune)
    if options.workers is not None and options.workers < 1:
        raise InputError(f"workers is {options.workers}; give 1 or more")
    return selection


def runnable_recipe(store: Store, options: RunOptions) -> Recipe:
    """The run's recipe, if this install has what it needs."""
    recipe = choose_recipe(store, options.recipe, options.model, force=options.force)
    extras.require(*requirements_of(store, recipe))
    if recipe.device == "gpu" and not options.scheduler:
        extras.require(extras.GPU)
    return recipe


def take_survey(store: Store, sources: Sequence[str], options: RunOptions) -> Survey:
    selection = selection_of(options)
    manifest = store.manifest() if store.exists() else None
    recipe = runnable_recipe(store, options)
    captions = []
    if options.sentences:
        captions = read_captions(CaptionFile(options.sentences, options.video_column, options.text_column))
    known_paths = present(store.read("files").select(["path", "missing"]))["path"]
    suffixes = sidecar_suffixes(steps_of(store, recipe))
    listings = [
        _videos_only(discover(source, options.images or wants_images(store, source), suffixes), known_paths)
        for source in distinct_sources(store, sources, needed=options.needs_sources)
    ]
    return Survey(
        manifest, recipe, captions, known_paths, listings, selection, read_given(store, options, listings), suffixes
    )


def _videos_only(listing: Listing, known_paths: pa.ChunkedArray) -> Listing:
    """A catalogued file is not opened, so a night with nothing to do reads no video."""
    is_known = among(listing.files.table, "path", known_paths).to_numpy()
    if not (text := text_files(list(listing.files.where(~is_known)))):
        return listing
    if len(text) == len(listing.files):
        raise InputError(f"{listing.source}: no video files here, only source code; check the path")
    listing.files = listing.files.where([file.path not in text for file in listing.files])
    return listing
