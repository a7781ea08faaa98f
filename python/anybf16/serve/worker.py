"""The thread that runs the model's steps, and passes the new text to the event loop."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from anybf16._core import Scheduler
from anybf16.generate.answer import AnswerStream
from anybf16.serve.errors import ApiError


@dataclass
class Update:
    """What one answer has gained."""

    index: int
    text: str
    tokens: range
    is_last: bool


class _Progress(NamedTuple):
    characters: int = 0
    tokens: int = 0
    has_ended: bool = False


class Ticket:
    """The answers of one request.

    The worker only notes how far they are, and an update has all that is new since the last. So no
    backlog builds up when the model is quicker than the event loop or the client.
    """

    def __init__(self, streams: list[AnswerStream], is_streamed: bool) -> None:
        """Unless it `is_streamed`, each answer has one update, at its end."""
        self._loop = asyncio.get_running_loop()
        self._streams = streams
        self._is_streamed = is_streamed
        self._progress = [_Progress()] * len(streams)
        self._error: ApiError | None = None
        self._has_news = asyncio.Event()
        self._is_waking = False

    async def updates(self) -> AsyncIterator[Update]:
        sent = [_Progress()] * len(self._streams)
        while not all(progress.has_ended for progress in sent):
            await self._has_news.wait()
            self._has_news.clear()
            self._is_waking = False
            if self._error is not None:
                raise self._error
            for index, stream in enumerate(self._streams):
                before, now = sent[index], self._progress[index]
                if now != before:
                    sent[index] = now
                    text = stream.answer.text[before.characters : now.characters]
                    yield Update(index, text, range(before.tokens, now.tokens), now.has_ended)

    def cancel(self) -> None:
        self._error = ApiError("the client has gone")
        self._has_news.set()

    def collect(self) -> bool:
        """On the worker's thread, after each step. Returns whether there is more to come."""
        try:
            for index, stream in enumerate(self._streams):
                if self._error is None and not stream.has_ended:
                    self._collect(index, stream)
        except Exception as error:  # It ends this request, and no other.
            ours = ApiError(str(error), HTTPStatus.INTERNAL_SERVER_ERROR)
            self._error = error if isinstance(error, ApiError) else ours
            self._wake()
        if self._error is not None:
            for stream in self._streams:
                stream.close()
        return not all(stream.has_ended for stream in self._streams)

    def _collect(self, index: int, stream: AnswerStream) -> None:
        has_text = bool(stream.poll())
        if stream.has_ended or (has_text and self._is_streamed):
            answer = stream.answer
            self._progress[index] = _Progress(
                len(answer.text), len(answer.tokens), stream.has_ended
            )
            self._wake()

    def _wake(self) -> None:
        if not self._is_waking:
            self._is_waking = True
            self._loop.call_soon_threadsafe(self._has_news.set)


class Worker:
    """One thread for all requests, so that a step wakes no thread for each text."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._arrivals: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="steps", daemon=True)
        self._thread.start()

    def add(self, ticket: Ticket) -> None:
        self._arrivals.put(ticket)

    def stop(self) -> None:
        """Waits for the step in hand, and drops any request that is left."""
        self._arrivals.put(None)
        self._thread.join()

    def _run(self) -> None:
        tickets: list[Ticket] = []
        while True:
            while not tickets or not self._arrivals.empty():
                if (ticket := self._arrivals.get()) is None:
                    return
                tickets.append(ticket)
            tickets = [ticket for ticket in tickets if ticket.collect()]
            self._scheduler.step()
