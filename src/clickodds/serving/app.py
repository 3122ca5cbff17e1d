"""What each worker runs. Requests are answered on Granian's thread, and the event loop does only the chores."""

import asyncio
import gc
import hmac
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec

from clickodds.errors import ClickoddsError, suggest
from clickodds.serving import metrics, openapi
from clickodds.serving.bodies import Bodies, Exchange
from clickodds.serving.messages import TIMEOUT, HealthReply
from clickodds.serving.refusals import Refusal, refusal_of
from clickodds.serving.served import Served
from clickodds.serving.stage import log, read_status

_JSON = [("content-type", "application/json")]
_encode = msgspec.json.Encoder().encode


class App:
    """A worker opens its socket only once this has been made, so whatever it answers is warm."""

    def __init__(self, stage: Path, token: str | None, poll_seconds: float) -> None:
        self._stage, self._status, self._parent = stage, read_status(stage), os.getppid()
        self._poll_seconds = poll_seconds
        self._token = token and f"Bearer {token}".encode()
        self._served = self._load()
        self._metrics = metrics.Metrics(stage)
        self._bodies, self._counting = Bodies(self._reply), threading.Lock()
        answers: dict[str, Any] = {
            "/v1/predict": Served.predict,
            "/v1/rank": Served.rank,
            "/v1/explain": Served.explain,
        }
        self._posts: dict[str, tuple[Callable[[bytes], Any], Callable[[Served, Any], Any]]] = {
            path: (msgspec.json.Decoder(openapi.ENDPOINTS[path].request).decode, answer)
            for path, answer in answers.items()
        }
        self._openapi = cache(lambda: _encode(openapi.document()))
        gc.freeze()  # the imports' objects would otherwise be walked in the middle of a request

    def __rsgi_init__(self) -> None:
        loop = asyncio.get_event_loop()
        self._chores = [loop.create_task(self._follow()), loop.create_task(self._keep_house())]

    def __rsgi_del__(self) -> None:
        for chore in self._chores:
            chore.cancel()
        # Granian's threads panic if the interpreter ends while they are still on their way out of it.
        asyncio.get_event_loop().run_until_complete(asyncio.sleep(0.1))

    def __rsgi__(self, protocol: Any, scope: Any) -> None:
        exchange = Exchange(protocol, path := scope.path, perf_counter())
        try:
            if path not in self._posts or self._token or scope.method != "POST":
                self._admit(scope)
        except Refusal as refusal:
            return self._reply(exchange, refusal)
        return (
            self._bodies.read(exchange, scope.headers) if path in self._posts else self._reply(exchange, b"")
        )

    def _reply(self, exchange: Exchange, body: bytes | Refusal) -> None:
        try:
            with self._counting:
                status, headers, reply = self._answer(path := exchange.path, body)
                exchange.protocol.write_bytes(status, headers, reply)
                timings = self._metrics.timings[path if path in openapi.ENDPOINTS else "(other)"]
                timings.add(status, perf_counter() - exchange.began)
        except Exception:
            log.exception("A request could not be answered.")
        finally:
            exchange.protocol.close()  # which says 500 if nothing has been said

    def _answer(self, path: str, body: bytes | Refusal) -> tuple[int, list[tuple[str, str]], bytes]:
        if isinstance(body, Refusal):
            return body.status, [*_JSON, *_more_headers(body.status, path)], _encode(body.reply)
        try:
            if (post := self._posts.get(path)) is None:
                return 200, *self._get(path)
            quick = self._served.predict_unparsed(body) if path == "/v1/predict" else None
            reply = _encode(answer := quick or post[1](self._served, post[0](body)))
        except (ClickoddsError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return self._answer(path, refusal_of(error))
        if scores := getattr(answer, "p_click", None):
            self._metrics.scores += len(scores)
            self._metrics.score_sum += sum(scores)
        return 200, _JSON, reply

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
            self._metrics.share(self._served.name, self._served.usage)
            return [("content-type", metrics.CONTENT_TYPE)], self._metrics.scrape()
        if path == "/openapi.json":
            return _JSON, self._openapi()
        health = HealthReply(self._served.name, self._status.refusal is not None)
        return _JSON, _encode(self._served.information if path == "/v1/model" else health)

    def _load(self) -> Served:
        while True:
            try:
                return Served(self._status.version, self._stage / self._status.file)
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
                    with self._counting:
                        self._metrics.hand_over(self._served.usage, version.usage)
                        self._served, loaded = version, self._status.file
            except Exception:
                log.exception("A worker could not take up %s.", self._status.version)
                await asyncio.sleep(TIMEOUT)

    async def _keep_house(self) -> None:
        while True:
            self._bodies.expire()
            if os.getppid() != self._parent:  # it was killed, and nothing else would stop this worker
                signal.raise_signal(signal.SIGTERM)
            with self._counting, suppress(OSError):  # a full disk may hold back counts, but not replies
                self._metrics.share(self._served.name, self._served.usage)
            await asyncio.sleep(0.25)


def _more_headers(status: int, path: str) -> list[tuple[str, str]]:
    if status == 405:
        return [("allow", openapi.ENDPOINTS[path].method)]
    if status == 401:
        return [("www-authenticate", "Bearer")]
    return [("connection", "close")] if status in (408, 413) else []
