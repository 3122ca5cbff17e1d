"""Which columns a dict must have."""

from clickodds.pipeline.trainer import Tally


class NeverMissing:
    """The columns that every row so far has had. It follows the model as that learns."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._numbers: dict[object, int] = {name: at for at, name in enumerate(tally.columns, 1)}

    def __contains__(self, column: object) -> bool:
        present = self._tally.present
        return column in self._numbers and bool(present[self._numbers[column]] == present[0] > 0)
