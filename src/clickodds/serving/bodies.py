"""Reading requests' bodies, within the limits on their size and time."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from msgspec import Struct

from clickodds.serving.messages import MAX_BODY, TIMEOUT
from clickodds.serving.refusals import Refusal

_TOO_LARGE = f"The body is over the limit of {MAX_BODY:,} bytes."


class Exchange(Struct, eq=False):
    """A request that is yet to be answered."""

    protocol: Any
    path: str
    began: float
    abort: Callable[[], None] | None = None  # gives up the reading of its body


class Bodies:
    """Each exchange is `done` once: with its body, or with why it has none."""

    def __init__(self, done: Callable[[Exchange, bytes | Refusal], None]) -> None:
        self._done = done
        self._awaited: dict[Exchange, bool] = {}  # whichever thread takes one out answers it

    def read(self, exchange: Exchange, headers: Any) -> None:
        length = None if "transfer-encoding" in headers else headers.get("content-length")
        self._awaited[exchange] = True
        if not length:
            self._gather(exchange, exchange.protocol.reader(), bytearray(), b"", False)
        elif int(length) > MAX_BODY:
            self._end(exchange, Refusal(413, _TOO_LARGE))
        else:
            exchange.abort = exchange.protocol.read(
                partial(self._end, exchange), partial(self._cut, exchange)
            )

    def expire(self) -> None:
        """One sweep for all the late bodies costs far less than a timer for each request."""
        for exchange in self._awaited.copy():
            if perf_counter() - exchange.began > TIMEOUT:
                self._end(exchange, Refusal(408, f"The body did not arrive within {TIMEOUT:g} seconds."))
                if exchange.abort:
                    exchange.abort()

    def _gather(self, exchange: Exchange, reader: Any, body: bytearray, chunk: bytes, last: bool) -> None:
        """A body whose length is not known until it ends."""
        body += chunk
        if len(body) > MAX_BODY:
            self._end(exchange, Refusal(413, _TOO_LARGE))
        elif last:
            self._end(exchange, bytes(body))
        elif exchange in self._awaited:
            exchange.abort = reader.read(
                partial(self._gather, exchange, reader, body), partial(self._cut, exchange)
            )

    def _cut(self, exchange: Exchange) -> None:
        self._end(exchange, Refusal(400, "The body was cut short."))

    def _end(self, exchange: Exchange, body: bytes | Refusal) -> None:
        if self._awaited.pop(exchange, False):
            self._done(exchange, body)
