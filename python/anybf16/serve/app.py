"""The server's routes."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Set
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import PurePath
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from anybf16._core import Error
from anybf16.generate.model import LanguageModel
from anybf16.serve import guards
from anybf16.serve.errors import ApiError
from anybf16.serve.fingerprint import Fingerprint
from anybf16.serve.metrics import Metrics
from anybf16.serve.parameters import ChatParameters, CompletionParameters
from anybf16.serve.replies import ChatReply, CompletionReply, Json, Reply
from anybf16.serve.vocabulary import Vocabulary
from anybf16.serve.worker import Ticket, Worker


@dataclass
class Settings:
    name: str
    weights: str
    device: str
    api_key: str | None
    hosts: Set[str] | None
    """What the Host header may name. None for anything."""
    max_body: int
    max_queue: int


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


class Server:
    def __init__(self, model: LanguageModel, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._vocabulary = Vocabulary(model.text)
        self._fingerprint = Fingerprint(model, settings.weights, settings.device)
        self._metrics = Metrics(model.scheduler)
        self._started = int(time.time())
        self._queued = 0  # Answers, running or not.
        self._watchers: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        self._worker = Worker(self._model.scheduler)
        try:
            yield
        finally:
            self._worker.stop()

    async def guard(self, request: Request) -> None:
        guards.check_host(request, self._settings.hosts)
        if request.scope["endpoint"] != self.health:
            guards.check_key(request, self._settings.api_key)

    async def refuse(self, _: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = ApiError(error.detail, error.status_code)
        elif not isinstance(error, ApiError):
            error = ApiError(str(error))
        self._metrics.errors.labels(int(error.status)).inc()
        headers = {"Retry-After": "1"} if error.status == HTTPStatus.TOO_MANY_REQUESTS else {}
        return JSONResponse(error.body, error.status, headers)

    async def health(self) -> Response:
        return JSONResponse({"status": "ok"})

    async def metrics(self) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def models(self) -> Response:
        return JSONResponse({"object": "list", "data": [self._card()]})

    async def model(self, name: str) -> Response:
        self._check_name(name)
        return JSONResponse(self._card())

    async def chat(self, request: Request) -> Response:
        given = ChatParameters.parse(await guards.read_body(request, self._settings.max_body))
        return await self._answer(request, ChatReply(self._model, self._vocabulary, given))

    async def complete(self, request: Request) -> Response:
        given = CompletionParameters.parse(await guards.read_body(request, self._settings.max_body))
        return await self._answer(request, CompletionReply(self._model, self._vocabulary, given))

    def _card(self) -> Json:
        name = self._settings.name
        return {"id": name, "object": "model", "created": self._started, "owned_by": "anybf16"}

    def _check_name(self, name: str | None) -> None:
        own = self._settings.name
        if name not in (None, own, PurePath(own).name):
            message = f"this server has only the model {own!r}"
            raise ApiError(message, HTTPStatus.NOT_FOUND, "model", "model_not_found")

    def _reserve(self, count: int) -> None:
        limit = self._settings.max_queue
        if count > limit:
            raise ApiError(f"the request is for {count} answers, and the limit is {limit}")
        if self._queued + count > limit:
            message = f"the queue, which holds {limit} answers, is full"
            raise ApiError(message, HTTPStatus.TOO_MANY_REQUESTS, code="rate_limit_exceeded")
        self._queued += count

    async def _answer(self, request: Request, reply: Reply[Any]) -> Response:
        self._check_name(reply.given.model)
        self._reserve(reply.count)
        try:
            await asyncio.to_thread(reply.prepare)
        except BaseException:
            self._queued -= reply.count
            raise
        ticket = Ticket(reply.streams, reply.given.stream)
        watcher = asyncio.create_task(self._watch(request, ticket, reply.count))
        self._watchers.add(watcher)  # The event loop alone would not keep it alive.
        watcher.add_done_callback(self._watchers.discard)
        self._worker.add(ticket)

        source = {"model": self._settings.name, "system_fingerprint": str(self._fingerprint)}
        if not reply.given.stream:
            return JSONResponse(reply.whole([update async for update in ticket.updates()]) | source)
        return StreamingResponse(
            self._events(reply, ticket, source),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache"},
        )

    async def _watch(self, request: Request, ticket: Ticket, count: int) -> None:
        """Frees a request's place once its response has been sent, or its client has gone."""
        with self._metrics.seconds.time():
            while (await request.receive())["type"] != "http.disconnect":
                pass
        ticket.cancel()
        self._queued -= count

    async def _events(self, reply: Reply[Any], ticket: Ticket, source: Json) -> AsyncIterator[str]:
        try:
            async for update in ticket.updates():
                yield _event(reply.chunk(update) | source)
        except ApiError as error:
            yield _event(error.body)
            return
        if reply.given.stream_options.include_usage:
            yield _event(reply.usage_chunk() | source)
        yield "data: [DONE]\n\n"


def make_app(model: LanguageModel, settings: Settings) -> FastAPI:
    server = Server(model, settings)
    app = FastAPI(lifespan=server.lifespan, dependencies=[Depends(server.guard)], openapi_url=None)
    app.get("/health")(server.health)
    app.get("/metrics")(server.metrics)
    app.get("/v1/models")(server.models)
    app.get("/v1/models/{name:path}")(server.model)
    app.post("/v1/chat/completions")(server.chat)
    app.post("/v1/completions")(server.complete)
    for kind in (ApiError, Error, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, server.refuse)
    return app
