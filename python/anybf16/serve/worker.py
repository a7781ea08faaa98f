"""The thread that runs the model's steps, and passes the new text to the event loop."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass
from http import HTTPStatus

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


class Ticket:
    """The answers of one request."""

    def __init__(self, streams: list[AnswerStream], is_streamed: bool) -> None:
        """Unless it `is_streamed`, each answer has one update, at its end."""
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[Update | ApiError] = asyncio.Queue()
        self._streams = streams
        self._is_streamed = is_streamed
        self._is_cancelled = False
        # For each answer, the characters and the tokens that updates have had.
        self._sent = [(0, 0)] * len(streams)

    async def updates(self) -> AsyncIterator[Update]:
        left = len(self._streams)
        while left:
            if isinstance(update := await self._updates.get(), ApiError):
                raise update
            left -= update.is_last
            yield update

    def cancel(self) -> None:
        self._is_cancelled = True
        self._updates.put_nowait(ApiError("the client has gone"))

    def collect(self) -> bool:
        """On the worker's thread, after each step. Returns whether there is more to come."""
        try:
            for index, stream in enumerate(self._streams):
                if self._is_cancelled:
                    stream.close()
                elif not stream.has_ended:
                    self._collect(index, stream)
        except Exception as error:  # It ends this request, and no other.
            self._send(ApiError(str(error), HTTPStatus.INTERNAL_SERVER_ERROR))
            for stream in self._streams:
                stream.close()
        return not all(stream.has_ended for stream in self._streams)

    def _collect(self, index: int, stream: AnswerStream) -> None:
        has_text = bool(stream.poll())
        if stream.has_ended or (has_text and self._is_streamed):
            answer, (characters, tokens) = stream.answer, self._sent[index]
            self._sent[index] = len(answer.text), len(answer.tokens)
            new_tokens = range(tokens, len(answer.tokens))
            self._send(Update(index, answer.text[characters:], new_tokens, stream.has_ended))

    def _send(self, update: Update | ApiError) -> None:
        self._loop.call_soon_threadsafe(self._updates.put_nowait, update)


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
