"""What differs when a Prefect worker starts a flow."""

import os

from prefect.runtime import deployment

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.store import Store, open_store


def lasting_store(catalog: str) -> Store:
    if deployment.id and not (is_url(catalog) or os.path.isabs(os.path.expanduser(catalog))):
        raise InputError(
            f"{catalog}: a Prefect worker runs in a temporary folder, where the catalog would be lost; "
            "give `catalog` as an absolute path or a URL"
        )
    return open_store(catalog)
