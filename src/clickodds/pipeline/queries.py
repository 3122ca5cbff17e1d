"""The last word on subsampling, which needs the pieces in order because a query may straddle them."""

from collections import deque
from collections.abc import Iterable, Iterator

from clickodds.compiled import Flags
from clickodds.errors import InputError
from clickodds.features.sampling import in_clicked_query, settle
from clickodds.pipeline.reading import Piece
from clickodds.spec import Spec

MAX_QUERY_ROWS = 1_000_000


def sampled(spec: Spec, pieces: Iterable[Piece], open_query: tuple[int, bool] | None) -> Iterator[Piece]:
    """A piece waits until its last query has a click or ends. `open_query` is where the model left off."""
    waiting: deque[tuple[Piece, Flags | None]] = deque()
    undecided: list[Flags] = []  # views of the flags of the open query's rows, while it has no click

    def release() -> Iterator[Piece]:
        while waiting:
            piece, clicked = waiting.popleft()
            if piece.encoded and clicked is not None:
                piece.encoded.examples = settle(spec, piece.place.number, piece.encoded.examples, clicked)
            yield piece

    for piece in pieces:
        rows = piece.encoded.examples.rows if piece.encoded else None
        clicked = in_clicked_query(rows) if rows else None
        if rows and clicked is not None and rows.query is not None and rows.number is not None:
            first = clicked[: rows.number.searchsorted(rows.number[0], "right")]
            last = clicked[rows.number.searchsorted(rows.number[-1]) :]
            continues = open_query is not None and open_query[0] == rows.query[0]
            if continues and open_query and (open_query[1] or first[0]):
                for flags in (*undecided, first):
                    flags[:] = True
            if not continues or first[0] or len(first) < len(rows):
                undecided.clear()
                yield from release()
            open_query = (int(rows.query[-1]), bool(last[0]))
            undecided += [] if last[0] else [last]
            if sum(map(len, undecided)) > MAX_QUERY_ROWS:
                raise InputError(
                    f"One value of {spec.query} runs for over {MAX_QUERY_ROWS:,} rows: it is not a query's id."
                )
        piece.open_query = open_query
        waiting.append((piece, clicked))
        if not undecided:
            yield from release()
    yield from release()
