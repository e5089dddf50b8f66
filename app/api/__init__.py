"""The Python twin of each command. Each method returns what its command prints with --json.

Steps are imported where they are used, so that a command pays only for what it needs.
"""

from reelmill.api.evaluating import Evaluating
from reelmill.api.exporting import Exporting
from reelmill.api.running import Running
from reelmill.api.searching import Searching
from reelmill.api.studying import Studying
from reelmill.api.training import Training


class Catalog(Running, Searching, Exporting, Training, Evaluating, Studying):
    """A catalog in a folder or at a URL. Nothing is read until a method is called."""
