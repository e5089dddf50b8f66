"""What each group of a catalog's methods starts from."""

from reelmill.data_catalog.store import open_store
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime.thread_pools import fit_thread_pools
from reelmill.scoring import Location
from reelmill.tasks.search.recipe_features import encoder_of


class Handle:
    def __init__(self, location: Location = "catalog") -> None:
        fit_thread_pools()
        self._store = open_store(location)

    def __repr__(self) -> str:
        return f"Catalog({self._store.url!r})"

    def _encoder(self) -> EncoderId:
        return encoder_of(self._store.manifest().active)
