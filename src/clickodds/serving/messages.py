"""What requests and replies hold, and the limits on them."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from clickodds.scoring import Explanation
from clickodds.scoring.auction import MAX_EXPLORATION

MAX_BODY = 4 << 20  # bytes
MAX_ROWS = 10_000  # or candidates
MAX_EXPLAINED = 100  # rows
TIMEOUT = 5.0  # seconds for a body to arrive
IDLE_TIMEOUT = 30.0  # seconds for the next request's headers to arrive

Row = dict[str, Any]  # each cell is checked against its column's kind as it is read


class PredictRequest(Struct, forbid_unknown_fields=True, gc=False):
    rows: Annotated[list[Row], Meta(max_length=MAX_ROWS)]
    uncertainty: bool = False


class PredictReply(Struct, omit_defaults=True, gc=False):
    model: str
    p_click: list[float]
    uncertainty: list[float] | None = None


class RankRequest(Struct, forbid_unknown_fields=True, gc=False):
    context: Row
    candidates: Annotated[list[Row], Meta(max_length=MAX_ROWS)]
    bids: Annotated[
        list[Annotated[float, Meta(ge=0)]] | None, Meta(description="Per click, for each candidate")
    ] = None
    slots: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    reserve: Annotated[float, Meta(ge=0)] = 0.0
    exploration: Annotated[float, Meta(ge=0, le=MAX_EXPLORATION)] = 0.0


class RankReply(Struct, gc=False):
    model: str
    p_click: list[float]
    uncertainty: list[float] | None
    order: Annotated[list[int], Meta(description="The places of the winning candidates, best first")]
    costs: Annotated[list[float] | None, Meta(description="What a click costs each winner")]


class ExplainRequest(Struct, forbid_unknown_fields=True):
    rows: Annotated[list[Row], Meta(max_length=MAX_EXPLAINED)]


class ExplainReply(Struct):
    model: str
    explanations: list[Explanation]


class ModelReply(Struct):
    model: str
    rows: Annotated[int, Meta(description="How many it learned")]
    nonzero: int
    columns: Annotated[dict[str, str], Meta(description="Each column's kind")]
    required: Annotated[list[str], Meta(description="The fields that a row must have, if only as null")]
    assume: dict[str, Any]
    crosses: list[tuple[str, ...]]
    calibration: str | None
    uncertainty: bool


class HealthReply(Struct):
    model: str
    stale: Annotated[bool, Meta(description="A newer model was refused: the log says why")]


class ErrorReply(Struct, omit_defaults=True):
    error: str
    row: int | None = None
    field: str | None = None
