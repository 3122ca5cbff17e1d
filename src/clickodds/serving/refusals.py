"""Faults in a request, as replies that name the row and the field."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from clickodds.features.binding import RowError
from clickodds.serving.messages import ErrorReply, Row

_IN_A_ROW = re.compile(r" - at `\$\.(rows|candidates|context)(?:\[(\d+)\])?\[\.\.\.\]")
_LONGEST = 500  # characters of an error, which may quote the request


class Refusal(Exception):
    def __init__(self, status: int, message: str, row: int | None = None, field: str | None = None) -> None:
        self.status, self.reply = status, ErrorReply(message[:_LONGEST], row, field and field[:_LONGEST])


def refusal_of(error: Exception, body: bytes) -> Refusal:
    if isinstance(error, RowError):
        error.place = error.place or f"rows[{error.row}]"
        return Refusal(422, str(error), error.row, error.column)
    if isinstance(error, msgspec.ValidationError):
        with suppress(msgspec.DecodeError, RecursionError, LookupError, UnicodeError):
            return _bad_cell(str(error), body)
        return Refusal(422, f"{error}.".replace("`$.", "`"))
    if isinstance(error, msgspec.DecodeError | UnicodeError):
        return Refusal(400, f"The body is not JSON in UTF-8: {error}.")
    return Refusal(422, str(error))


def _bad_cell(message: str, body: bytes) -> Refusal:
    """The decoder names the row but not the key, so each cell of that row is decoded alone."""
    if (found := _IN_A_ROW.search(message)) is None:
        raise LookupError
    part, number = found[1], found[2] and int(found[2])
    row: Any = msgspec.json.decode(body, type=dict[str, msgspec.Raw])[part]
    if isinstance(number, int):
        row, part = msgspec.json.decode(row, type=list[msgspec.Raw])[number], f"{part}[{number}]"
    for field, cell in msgspec.json.decode(row, type=dict[str, msgspec.Raw]).items():
        try:
            msgspec.json.decode(b'{"":%b}' % bytes(cell), type=Row)
        except msgspec.ValidationError:
            problem = f"{part}.{field}: {message[: found.start()]}. A cell is a value, or a flat list or map of values."
            return Refusal(422, problem, number if isinstance(number, int) else None, field)
    raise LookupError
