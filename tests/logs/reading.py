"""Reading a log to plain Python, as the pipeline would see it."""

from typing import NamedTuple

from clickodds.logs import ReadOptions, find_sources


class Log(NamedTuple):
    rows: list
    lines: list  # from 1
    rejects: list  # (line, cause)
    batches: list


def read(data, wanted=None, **options):
    log = Log([], [], [], [])
    for source in find_sources(data, ReadOptions(**options)):
        first = 1
        for chunk in source.chunks():
            batch = chunk.decode(wanted)
            batch.table.validate(full=True)
            log.batches.append(batch)
            log.rows.extend(
                {name: _text(cell) for name, cell in row.items()} for row in batch.table.to_pylist()
            )
            log.lines.extend((batch.lines + first).tolist())
            log.rejects.extend((first + bad.line, bad.cause) for bad in batch.rejects)
            first += batch.line_count
    return log


def chunks_of(data, **options):
    (source,) = find_sources(data, ReadOptions(**options))
    return list(source.chunks())


def _text(cell):
    return cell.decode() if isinstance(cell, bytes) else cell
