"""What `reelmill doctor` finds: one line for each thing that it tried."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from reelmill.data_catalog.errors import InputError, SurroundingsError
from reelmill.models.encoders.contract import ModelError


@dataclass(frozen=True)
class Finding:
    check: str  # such as "model" or "source"
    verdict: Literal["ok", "warning", "fault"]
    detail: str  # with the remedy, unless it is ok


class Findings(list[Finding]):
    def attempt[T](
        self, check: str, subject: str, remedy: str, work: Callable[[], T], describe: Callable[[T], str] = str
    ) -> T | None:
        """None if `work` fails. `remedy` is for an error that brings none of its own."""
        try:
            result = work()
        except (InputError, ModelError, SurroundingsError) as error:
            self.append(Finding(check, "fault", str(error)))
        except (Exception, SystemExit) as error:  # each store, model and outside step has errors of its own
            cause = str(error).strip().partition("\n")[0]
            self.append(Finding(check, "fault", f"{subject}: {type(error).__name__}: {cause}; {remedy}"))
        else:
            self.append(Finding(check, "ok", f"{subject}: {describe(result)}"))
            return result
        return None
