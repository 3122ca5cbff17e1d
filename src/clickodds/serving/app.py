"""What each worker runs: an RSGI application. Scoring takes microseconds, so it is done on the event loop."""

import asyncio
import gc
import hmac
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec
from granian.rsgi import RSGIReadError

from clickodds.errors import ClickoddsError, suggest
from clickodds.serving import metrics, openapi
from clickodds.serving.messages import MAX_BODY, TIMEOUT, HealthReply
from clickodds.serving.refusals import Refusal, refusal_of
from clickodds.serving.stage import log, read_status
from clickodds.serving.version import Version

_JSON = [("content-type", "application/json")]
_encode = msgspec.json.Encoder().encode


class App:
    """A worker opens its socket only once this has been made, so whatever it answers is warm."""

    def __init__(self, stage: Path, token: str | None, poll_seconds: float) -> None:
        self._stage, self._status, self._parent = stage, read_status(stage), os.getppid()
        self._poll_seconds = poll_seconds
        self._token = token and f"Bearer {token}".encode()
        self._version = self._load()
        self._metrics = metrics.Metrics(stage)
        self._reading: dict[asyncio.Task[Any], float] = {}  # requests whose body is awaited, and since when
        answers: dict[str, Any] = {
            "/v1/predict": Version.predict,
            "/v1/rank": Version.rank,
            "/v1/explain": Version.explain,
        }
        self._posts: dict[str, tuple[Callable[[bytes], Any], Callable[[Version, Any], Any]]] = {
            path: (msgspec.json.Decoder(openapi.ENDPOINTS[path].request).decode, answer)
            for path, answer in answers.items()
        }
        self._openapi = cache(lambda: _encode(openapi.document()))
        gc.freeze()  # the compiler's objects would otherwise be walked in the middle of a request

    def __rsgi_init__(self) -> None:
        loop = asyncio.get_event_loop()
        self._chores = [loop.create_task(self._follow()), loop.create_task(self._keep_house())]

    def __rsgi_del__(self) -> None:
        for chore in self._chores:
            chore.cancel()
        # Granian's threads panic if the interpreter ends while they are still on their way out of it.
        asyncio.get_event_loop().run_until_complete(asyncio.sleep(0.1))

    async def __rsgi__(self, scope: Any, protocol: Any) -> None:
        began, path, status, headers = perf_counter(), scope.path, 200, _JSON
        try:
            if (post := self._posts.get(path)) is None or self._token or scope.method != "POST":
                self._admit(scope)
            if post is None:
                headers, reply = self._get(path)
            else:
                self._reading[task := asyncio.current_task()] = began  # type: ignore[index]
                try:
                    sent = scope.headers
                    length = None if "transfer-encoding" in sent else sent.get("content-length")
                    body = await (
                        protocol.read() if length and int(length) <= MAX_BODY else _stream(protocol, length)
                    )
                except asyncio.CancelledError:
                    raise Refusal(408, f"The body did not arrive within {TIMEOUT:g} seconds.") from None
                except RSGIReadError:
                    raise Refusal(400, "The body was cut short.") from None
                finally:
                    del self._reading[task]  # type: ignore[arg-type]
                reply = _encode(answer := post[1](self._version, post[0](body)))
                if scores := getattr(answer, "p_click", None):
                    self._metrics.scores += len(scores)
                    self._metrics.score_sum += sum(scores)
        except (Refusal, ClickoddsError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            refusal = refusal_of(error)
            status, reply = refusal.status, _encode(refusal.reply)
            path = path if path in openapi.ENDPOINTS else "(other)"
            headers = [*_JSON, *_more_headers(status, path)]
        protocol.write_bytes(status, headers, reply)
        self._metrics.timings[path].add(status, perf_counter() - began)

    def _admit(self, scope: Any) -> None:
        endpoint = openapi.ENDPOINTS.get(scope.path)
        if self._token and (endpoint is None or endpoint.guarded):
            scheme, _, offered = scope.headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(f"{scheme.title()} {offered}".encode(), self._token):
                raise Refusal(401, "This server needs the header Authorization: Bearer TOKEN.")
        if endpoint is None:
            raise Refusal(404, f"There is no such path.{suggest(scope.path[:100], openapi.ENDPOINTS)}")
        if scope.method.replace("HEAD", "GET") != endpoint.method:
            raise Refusal(405, f"{scope.path} takes {endpoint.method}.")

    def _get(self, path: str) -> tuple[list[tuple[str, str]], bytes]:
        if path == "/metrics":
            self._metrics.share(self._version.name, self._version.usage)
            return [("content-type", metrics.CONTENT_TYPE)], self._metrics.scrape()
        if path == "/openapi.json":
            return _JSON, self._openapi()
        health = HealthReply(self._version.name, self._status.refusal is not None)
        return _JSON, _encode(self._version.information if path == "/v1/model" else health)

    def _load(self) -> Version:
        while True:
            try:
                return Version(self._status.version, self._stage / self._status.file)
            except ClickoddsError:
                if (status := read_status(self._stage)).file == self._status.file:
                    raise
                self._status = status  # it was replaced while we were opening it

    async def _follow(self) -> None:
        loaded = self._status.file  # a load that fails leaves this as it was, and so is tried again
        while True:
            await asyncio.sleep(min(self._poll_seconds, 0.1) / 2)
            try:
                self._status = read_status(self._stage)
                if self._status.file != loaded:
                    version = await asyncio.to_thread(self._load)
                    self._metrics.hand_over(self._version.usage, version.usage)
                    self._version, loaded = version, self._status.file
            except Exception:
                log.exception("A worker could not take up %s.", self._status.version)
                await asyncio.sleep(TIMEOUT)

    async def _keep_house(self) -> None:
        """One sweep for all the late bodies costs far less than a timer for each request."""
        while True:
            for task, began in self._reading.items():
                if perf_counter() - began > TIMEOUT:
                    task.cancel()
            if os.getppid() != self._parent:  # it was killed, and nothing else would stop this worker
                signal.raise_signal(signal.SIGTERM)
            with suppress(OSError):  # a full disk may hold the counts back, but not the replies
                self._metrics.share(self._version.name, self._version.usage)
            await asyncio.sleep(0.25)


async def _stream(protocol: Any, length: str | None) -> bytes:
    """A body that is said to be too large, or whose length is not known until it ends."""
    body = bytearray()
    if not length:
        async for chunk in protocol.reader():
            body += chunk
            if len(body) > MAX_BODY:
                break
        else:
            return bytes(body)
    raise Refusal(413, f"The body is over the limit of {MAX_BODY:,} bytes.")


def _more_headers(status: int, path: str) -> list[tuple[str, str]]:
    if status == 405:
        return [("allow", openapi.ENDPOINTS[path].method)]
    if status == 401:
        return [("www-authenticate", "Bearer")]
    return [("connection", "close")] if status in (408, 413) else []
