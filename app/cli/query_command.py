"""A command whose query may begin with a negated filter, as in `reelmill search -rights:restricted`."""

import re
from typing import Any

from typer.core import TyperCommand


class QueryCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A space before it keeps it from being taken for an option."""
        return super().parse_args(ctx, [f" {word}" if re.match(r"-[^-\s]\S*:", word) else word for word in args])
