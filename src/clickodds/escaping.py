"""Text from a log, made safe to print: it is never allowed to steer a terminal."""

import re

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """With every control character but the newline spelled as Python would."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
