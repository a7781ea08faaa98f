"""A language model with its tokenizer, its chat template and its settings."""

import contextlib
import operator
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from anybf16._core import Choice, Decoder, Error, InferenceSession, Sampler, to_device
from anybf16.generate import files
from anybf16.generate.config import GenerationSettings, end_tokens
from anybf16.generate.stop import StopStrings
from anybf16.generate.stream import TextStream
from anybf16.generate.template import Message
from anybf16.generate.text import Text

type Prompt = str | Sequence[Message] | Sequence[int]

_MAX_TOKENS = 256
_QUIET_SECONDS = 1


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

    def _add(self, choice: Choice) -> None:
        self.tokens.append(choice.token)
        if self.logprobs is not None and self.top_logprobs is not None:
            self.logprobs.append(choice.logprob)
            self.top_logprobs.append(dict(choice.alternatives))


class AnswerStream(Iterator[str]):
    """The pieces of an answer's text. `answer` grows as they come."""

    def __init__(self, answer: Answer, pieces: Iterator[str]) -> None:
        self.answer = answer
        self._pieces = filter(None, pieces)

    def __next__(self) -> str:
        piece = next(self._pieces)
        self.answer.text += piece
        return piece


class LanguageModel:
    """A checkpoint or an ONNX export, from a folder or by its Hugging Face name.

    Any number of threads may use it at once. It keeps the caches of the last answer, so a prompt
    that starts as that text did is read only from where they differ.
    """

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str],
        device: str = "cpu",
        threads: int | None = None,
        reproducible: bool = False,
        weights: str = "bf16",
        *,
        onnx: str | None = None,
        context_length: int | None = None,
    ) -> None:
        # Whatever can be refused is, before a long download or export.
        to_device([0], device)
        if weights not in ("bf16", "int8", "int4"):
            raise Error(f'weights must be "bf16", "int8" or "int4", not {weights!r}')
        self.folder, export = files.find(os.fspath(name_or_folder), onnx)
        self._settings = GenerationSettings.read(self.folder)
        self._has_tokenizer = (self.folder / "tokenizer.json").exists()
        self._end_tokens = self.text.stop_tokens if self._has_tokenizer else end_tokens(self.folder)

        path = export or files.runnable(self.folder)
        with _progress_bar() as show:
            self.session = InferenceSession(
                path, device, threads, reproducible, weights=weights, on_progress=show
            )
        # An export cannot read its text again with other rotary factors.
        own = self._settings.context_length if path.is_dir() else self._settings.export_length
        self.context_length = own if context_length is None else context_length
        self._idle_decoders = [self._new_decoder()]

    @cached_property
    def text(self) -> Text:
        """The tokenizer and the chat template. A model with none takes and gives only tokens."""
        return Text(self.folder)

    def generate(self, prompt: Prompt, *arguments: Any, **options: Any) -> Answer:
        """The whole answer. Takes what `stream` does."""
        stream = self.stream(prompt, *arguments, **options)
        for _ in stream:
            pass
        return stream.answer

    def stream(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_p: float = 1,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        logprobs: int | None = None,
        *,
        top_k: int = 0,
        min_p: float = 0,
        repetition_penalty: float | None = None,
        presence_penalty: float = 0,
        frequency_penalty: float = 0,
        template_variables: Mapping[str, Any] | None = None,
    ) -> AnswerStream:
        """`prompt` is one user message, a list of messages, or tokens to continue.

        `max_tokens` is 256 by default, or the model's own limit if that is less.
        """
        if not 0 <= seed < 2**64:
            raise Error(f"the seed must be at least 0 and below 2^64, not {seed}")
        settings = self._settings
        sampler = Sampler(
            temperature=temperature,
            top_p=top_p,
            top_k=top_k,
            min_p=min_p,
            seed=seed,
            repetition_penalty=(
                settings.repetition_penalty if repetition_penalty is None else repetition_penalty
            ),
            presence_penalty=presence_penalty,
            frequency_penalty=frequency_penalty,
            suppress_tokens=settings.suppress_tokens,
            logprobs=logprobs,
        )
        stops = StopStrings(stop)
        tokens, is_continued = self._tokens_of(prompt, template_variables or {})
        limit = self._limit(len(tokens), max_tokens)
        answer = Answer(tokens)
        if logprobs is not None:
            answer.logprobs, answer.top_logprobs = [], []
        has_text = self._has_tokenizer or stops.strings
        text = self.text.streamer(after=tokens if is_continued else []) if has_text else None
        return AnswerStream(answer, self._pieces(answer, sampler, limit, text, stops))

    def _new_decoder(self) -> Decoder:
        return Decoder(
            self.session, context_length=self.context_length, head_size=self._settings.head_size
        )

    def _tokens_of(self, prompt: Prompt, variables: Mapping[str, Any]) -> tuple[list[int], bool]:
        """And whether the answer continues their text."""
        items: Any = prompt
        if isinstance(prompt, str):
            tokens = self.text.chat(prompt, variables=variables)
            is_continued = self.text.template is None
        elif len(items) > 0 and all(isinstance(item, Mapping) for item in items):
            tokens, is_continued = self.text.apply_template(items, variables), False
        else:
            try:
                tokens, is_continued = [operator.index(item) for item in items], True
            except TypeError as error:
                raise Error(
                    "a prompt is a string, a list of messages or a list of tokens"
                ) from error
        if not tokens:
            raise Error("the prompt has no tokens")
        return tokens, is_continued

    def _limit(self, prompt_length: int, max_tokens: int | None) -> tuple[int, str]:
        """The most tokens that the answer may have, and what sets that limit."""
        if max_tokens is not None and max_tokens < 1:
            raise Error(f"max_tokens must be at least 1, not {max_tokens}")
        limits = []
        if context := self.context_length:
            limits.append((context - prompt_length, f"the context length of {context}"))
        if max_tokens is None and (own := self._settings.max_tokens(prompt_length)) is not None:
            limits.append((own, "the model's own limit, which one of yours would replace"))
        count = max_tokens or _MAX_TOKENS
        count, cause = min([*limits, (count, f"the limit of {count} tokens")], key=lambda x: x[0])
        if count < 1:
            raise Error(
                f"the prompt has {prompt_length} tokens, which leaves no room within {cause}"
            )
        return count, cause

    def _pieces(
        self,
        answer: Answer,
        sampler: Sampler,
        limit: tuple[int, str],
        text: TextStream | None,
        stops: StopStrings,
    ) -> Iterator[str]:
        try:
            decoder = self._idle_decoders.pop()
        except IndexError:  # Another answer is under way.
            decoder = self._new_decoder()
        has_ended = False
        try:
            decoder.set_text(answer.prompt_tokens)
            while len(answer.tokens) < limit[0] and not stops.found:
                choice = decoder.next(sampler)
                if has_ended := choice.token in self._end_tokens:
                    break
                answer._add(choice)
                yield stops(text(choice.token)) if text else ""
        finally:
            self._idle_decoders = [decoder]
        last = stops(text.finish()) + stops.finish() if text else ""
        if has_ended or stops.found:
            answer.finish_reason = "stop"
        else:
            answer.finish_reason, answer.limit = "length", limit[1]
        yield last


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """On standard error, if loading takes long."""
    start = time.monotonic()
    bar: Any = None

    def show(done: int, total: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif time.monotonic() - start > _QUIET_SECONDS and done < total:
            from tqdm import tqdm

            bar = tqdm(
                desc="Loading", initial=done, total=total, unit="B", unit_scale=True, leave=False
            )

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
