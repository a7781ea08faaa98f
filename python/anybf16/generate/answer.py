"""An answer, and the stream that fills it in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from anybf16._core import Choice, Generation
from anybf16.generate.stop import StopStrings
from anybf16.generate.stream import TextStream


@dataclass
class Answer:
    prompt_tokens: list[int]
    text: str = ""
    tokens: list[int] = field(default_factory=list)
    """Without the model's end token, but with those that spell a stop string."""
    finish_reason: Literal["stop", "length"] | None = None
    limit: str | None = None
    """What ended it, in words, if the reason is "length"."""
    logprobs: list[float] | None = None
    top_logprobs: list[dict[int, float]] | None = None
    """The likeliest tokens at each place, the best first."""
    prompt_logprobs: list[float] | None = None
    """For each token of the prompt but the first, if the prompt was to be scored."""
    prompt_top_logprobs: list[dict[int, float]] | None = None

    @property
    def is_scoring_prompt(self) -> bool:
        scored = self.prompt_logprobs
        return scored is not None and len(scored) < len(self.prompt_tokens) - 1


def _note(
    choice: Choice, logprobs: list[float] | None, tops: list[dict[int, float]] | None
) -> None:
    if logprobs is not None and tops is not None:
        logprobs.append(choice.logprob)
        tops.append(dict(choice.alternatives))


class AnswerStream(Iterator[str]):
    """The pieces of an answer's text. `answer` grows as they come.

    The request starts when the stream is first read, and ends if the stream is closed or dropped.
    """

    def __init__(
        self,
        answer: Answer,
        start: Callable[[], Generation],
        limit: str,
        text: TextStream | None,
        stops: StopStrings,
    ) -> None:
        self.answer = answer
        self.has_ended = False
        self._start = start
        self._limit = limit
        self._text = text
        self._stops = stops

    def __next__(self) -> str:
        while not self.has_ended:
            if piece := self._advance():
                return piece
        raise StopIteration

    def poll(self) -> str:
        """The new text that the steps so far have made. It runs none, and never waits."""
        pieces = []
        while not self.has_ended and self._generation.is_ready:
            pieces.append(self._advance())
        return "".join(pieces)

    def close(self) -> None:
        """Ends the answer where it is."""
        self.has_ended = True
        vars(self).pop("_generation", None)  # Destroying it cancels the request.

    @cached_property
    def _generation(self) -> Generation:
        return self._start()

    def _advance(self) -> str:
        """Takes one token, or the end."""
        answer, text, stops = self.answer, self._text, self._stops
        try:
            choice = self._generation.next()
        except BaseException:
            self.close()
            raise
        piece = ""
        if choice is not None and answer.is_scoring_prompt:
            _note(choice, answer.prompt_logprobs, answer.prompt_top_logprobs)
        elif choice is not None:
            answer.tokens.append(choice.token)
            _note(choice, answer.logprobs, answer.top_logprobs)
            piece = stops(text(choice.token)) if text else ""
        if choice is None or stops.found:
            piece += stops(text.finish()) + stops.finish() if text else ""
            if stops.found or self._generation.met_stop_token:
                answer.finish_reason = "stop"
            else:
                answer.finish_reason, answer.limit = "length", self._limit
            self.close()
        answer.text += piece
        return piece
