"""The folders of a catalog that may be written without its lock, as each file in them has one writer."""

from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import WRITERS

ABLATIONS = "ablations"
CHECKPOINTS = "_checkpoints"
LOGS = "logs"
MODELS = "models"
PREVIEWS = "previews"
RUNS = "_runs"
SIMULATIONS = "simulations"
TRAINING = "_training"  # checkpoints, and an ablation's finished cells
SIDE_FOLDERS = (ABLATIONS, CHECKPOINTS, LOGS, MODELS, PREVIEWS, RUNS, SIMULATIONS, TRAINING, WRITERS)


class SideFiles(Folder):
    """It cannot reach the tables, the index, the reports or the manifest, which only a `Writer` changes."""

    def path(self, name: str = "") -> str:
        if name.partition("/")[0] not in SIDE_FOLDERS:
            raise ValueError(f"{self.url}/{name} is no side file; read it with Store, and change it with Writer")
        return super().path(name)
