"""Errors that a user can act on. The command line prints them as a sentence and exits with status 2."""

import difflib
from collections.abc import Iterable


class ClickoddsError(ValueError):
    """The message names the place, the cause and, where there is one, the fix."""


class SpecError(ClickoddsError):
    """A setting is unknown, out of range or at odds with another."""


class InputError(ClickoddsError):
    """A log, frame or row cannot be used."""


class ModelFileError(ClickoddsError):
    """A model file is missing, damaged or from a newer release."""


class MemoryShortError(ClickoddsError):
    """The model cannot grow. It is whole, and has not learned the rows that it was given."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name.

    >>> suggest("clik", ["click", "site"])
    " Did you mean 'click'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f" Did you mean {by_folded[nearest[0]]!r}?"
    names = [repr(candidate) for candidate in by_folded.values()]
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return f" There are: {', '.join(names[:12])}{more}." if names else ""
