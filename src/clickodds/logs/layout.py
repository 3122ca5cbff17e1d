"""Working out a delimited file's delimiter, title and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from clickodds.errors import InputError
from clickodds.logs.delimited import Delimited
from clickodds.logs.sources import ReadOptions
from clickodds.logs.tables import NOT_UTF8, check_width, column_names, rows_per_batch

SAMPLE_LINES = 32

_DELIMITERS = "\t;,|\x01"
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d{1,2})?")
_POINT_FRACTION = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+")  # 1.234 may be a thousand
_COMMA_FRACTION = re.compile(r"-?[\d.]+,\d+")
_LABEL = re.compile(r"(?i)[-+]?[01]([.,]0*)?|true|false|yes|no|\??")
_POSITIONAL = re.compile(r"c\d+")


class _Row(NamedTuple):
    cells: list[str]  # trimmed
    end: int  # the lines up to and including this row

    @property
    def filled(self) -> int:
        """The count of cells without those that trail empty."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


def find_layout(lines: list[bytes], format: str | None, options: ReadOptions) -> tuple[Delimited, int]:
    """The layout of a file that starts with `lines`, and how many of them are its title and header."""
    if _header_decides(lines, options):
        form, skipped = _read_lone_header((lines[0],), format, options)
    else:
        form, skipped = _read_lines(lines, format, options)
    line_bytes = sum(map(len, lines)) // max(len(lines), 1) + 1
    block_bytes = min(max(line_bytes * rows_per_batch(len(form.header)), 2**19), 2**22)
    return replace(form, block_bytes=block_bytes), skipped


def _read_lines(lines: Sequence[bytes], format: str | None, options: ReadOptions) -> tuple[Delimited, int]:
    texts = [line.decode(errors="surrogateescape") + "\n" for line in lines]
    delimiter, rows = _split(texts, format, options)
    found = _find_header(rows, options) if rows else None
    if found is None:
        written, skipped = _names_without_header(rows, options), 0
    else:
        header, rows = rows[found], rows[found + 1 :]
        # An unnamed last column that holds nothing is only a trailing separator.
        used = (row.filled for row in rows if len(row.cells) == len(header.cells))
        written, skipped = header.cells[: max([header.filled, *used])], header.end
        if re.search("[\udc80-\udcff]", "".join(written)):
            raise InputError(f"on line {skipped}, {NOT_UTF8}.")
    names = column_names(written)
    # One stray separator may have shifted a row's cells, so extra ones pass only where they are the habit.
    spare = max(_usual_width(rows) - len(names), 0)
    return Delimited(delimiter, names, spare, 0, delimiter == ";" and not _has_points(rows)), skipped


_read_lone_header = lru_cache(1)(_read_lines)  # which a log of many files repeats in each


def _header_decides(lines: list[bytes], options: ReadOptions) -> bool:
    """Whether the first line names the label over even, unquoted rows, which then have nothing to add."""
    first, label = lines[0].decode(errors="replace"), (options.label or "").strip().casefold()
    marks = [mark for mark in options.delimiter or _DELIMITERS if mark in first]
    if len(marks) != 1 or marks == [";"] or options.columns or options.header is False:
        return False
    names = [name.strip().casefold() for name in first.split(marks[0])]
    if label not in names or not all(names) or _POSITIONAL.fullmatch(options.label or ""):
        return False
    mark = marks[0].encode()
    return {line.count(mark) for line in lines} == {len(names) - 1} and b'"' not in b"".join(lines)


def _has_points(rows: list[_Row]) -> bool:
    """Whether fractions are plainly written as 1.5, and none as 1,5."""
    cells = [cell for row in rows for cell in row.cells]
    return any(map(_POINT_FRACTION.fullmatch, cells)) and not any(map(_COMMA_FRACTION.fullmatch, cells))


def _rows(texts: list[str], delimiter: str) -> list[_Row]:
    """The rows that are not blank. Each starts on a line of its own if a quote leads nowhere."""
    rows: list[_Row] = []
    line = 0
    while line < len(texts):
        cells, count = texts[line].split(delimiter), 1
        if '"' in texts[line]:
            try:
                rest = (re.sub(r'" +(?=[,;\t|\r\n])', '"', text) for text in islice(texts, line, None))
                reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
                cells, count = next(reader), reader.line_num
            except csv.Error as error:
                if rows and "end of data" in str(error):  # the cell goes on beyond the sample
                    break
        line += count
        if any(cells := list(map(str.strip, cells))):
            rows.append(_Row(cells, line))
    return rows


def _usual_width(rows: list[_Row]) -> int:
    """The commonest count of cells; of equals, the greatest."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _split(texts: list[str], format: str | None, options: ReadOptions) -> tuple[str, list[_Row]]:
    """Choose the delimiter that shows the label, or else the one that gives the most even rows."""
    sample = "".join(texts)
    usual = "\t" if format == "tsv" else ","
    present = [mark for mark in _DELIMITERS if mark in sample or mark == usual]
    splits = {mark: _rows(texts, mark) for mark in options.delimiter or present}

    def merit(mark: str) -> tuple[bool, float, int, bool]:
        rows, width = splits[mark], _usual_width(splits[mark])
        labelled = _row_with_label(rows, options)
        # A file of one column splits evenly on anything, which says little.
        even = sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0
        if even and len(rows[0].cells) > 1:
            even += 0.5
        return labelled is not None and len(rows[labelled].cells) > 1, even, width, mark == usual

    best = max(splits, key=merit) if len(splits) > 1 else next(iter(splits))
    return best, splits[best]


def _row_with_label(rows: list[_Row], options: ReadOptions) -> int | None:
    """The first row that names the label. A title may be that word too, but not among other names."""
    if not options.label or _POSITIONAL.fullmatch(options.label):
        return None
    label, width = options.label.strip().casefold(), _usual_width(rows)
    for at, row in enumerate(rows):
        if label in map(str.casefold, row.cells) and not _is_title(row, width):
            return at
    return None


def _is_title(row: _Row, width: int) -> bool:
    """Whether a row has too few words to be the header of `width` columns."""
    return 2 * sum(map(bool, row.cells)) <= width and row.filled < width


def _find_header(rows: list[_Row], options: ReadOptions) -> int | None:
    width = _usual_width(rows)
    filled = max(row.filled for row in rows if len(row.cells) == width)
    # A line of notes can be wordy and still be no header: the header is as wide as the rows under it.
    wordy = [at for at, row in enumerate(rows) if not _is_title(row, filled)] or [0]
    first = next((at for at in wordy if filled <= len(rows[at].cells) <= width), wordy[0])
    named = {name.casefold() for name in options.columns}
    if 2 * len(named.intersection(map(str.casefold, rows[first].cells))) > rows[first].filled:
        return first
    if options.header is False:
        return None
    at = None if named else _row_with_label(rows, options)
    # Further down, the label's name may be only a cell's value.
    if at is not None and (at <= first or _names_columns(rows[at], rows[at + 1 :], strictly=True)):
        return at
    for at in (first, wordy[0]):
        if _names_columns(rows[at], rows[at + 1 :], strictly=bool(named)):
            return at
    return first if options.header else None


def _names_columns(row: _Row, below: list[_Row], *, strictly: bool) -> bool:
    """Weigh the cells that are words over a column of numbers against those that look like data."""
    if len(row.cells) > 2 and row.cells == [str(position) for position in range(len(row.cells))]:
        return True  # how pandas writes columns that have no names
    like_names = like_data = 0
    others = [other.cells for other in below if other.cells != row.cells]
    for at, cell in enumerate(row.cells):
        column = [cells[at] for cells in others if at < len(cells) and cells[at]]
        if _NUMBER.fullmatch(cell) or cell in column:
            like_data += 1
        elif cell and column and all(map(_NUMBER.fullmatch, column)):
            like_names += 1
    return like_names > like_data or not (like_data or strictly)


def _names_without_header(rows: list[_Row], options: ReadOptions) -> list[str]:
    width, names = _usual_width(rows), list(options.columns)
    check_width(width)
    if not names:
        return [""] * max(width, 1)
    usual = [row for row in rows if len(row.cells) == width]
    filled, folded = max((row.filled for row in usual), default=0), [name.casefold() for name in names]
    if (label := (options.label or "").casefold()) in folded:
        at = folded.index(label)
        # A trailing separator makes up for an absent label in the count of cells, but not in their look.
        if width == len(names) - 1 or (filled < len(names) <= width and not _holds_labels(usual, at)):
            del names[at]
    trailing = filled <= len(names) < width
    if rows and not trailing and all(len(row.cells) != len(names) for row in rows):
        raise InputError(f"it has no header and {width} columns, but `columns` names {len(options.columns)}.")
    return names


def _holds_labels(rows: list[_Row], at: int) -> bool:
    """Or nothing, as in rows that are yet to be scored. Even counts of clicks are mostly 0 or 1."""
    return 2 * sum(bool(_LABEL.fullmatch(row.cells[at])) for row in rows) > len(rows)
