"""The result of a check, and the function that runs checks."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from vgmc.errors import UserError


class CheckResult(NamedTuple):
    """A "problem" would break a performance with these settings. A "note" is informational."""

    level: Literal["ok", "note", "problem"]
    text: str


CheckResults = Iterator[CheckResult]


def run_checks(*checks: Callable[[], CheckResults]) -> CheckResults:
    """Yield the results of `checks`. A UserError or ImportError becomes a problem, and the later checks still run."""
    for check in checks:
        try:
            yield from check()
        except UserError as error:
            yield CheckResult("problem", str(error))
        except ImportError as error:
            yield CheckResult("problem", f"A library is missing or broken: {error}. Install vgmc again.")
