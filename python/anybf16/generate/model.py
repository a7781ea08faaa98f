"""A language model with its tokenizer, its chat template and its settings."""

import contextlib
import operator
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal

from anybf16._core import Error, InferenceSession, Sampler, Scheduler, Speculation, to_device
from anybf16.generate import files
from anybf16.generate.answer import Answer, AnswerStream
from anybf16.generate.config import GenerationSettings, end_tokens
from anybf16.generate.stop import StopStrings
from anybf16.generate.template import Message
from anybf16.generate.text import Text

type Prompt = str | Sequence[Message] | Sequence[int]
type Constraint = Callable[[int | None], bytes]

_SPECULATION = {False: Speculation.off, True: Speculation.adaptive, "always": Speculation.always}
_MAX_TOKENS = 256
_QUIET_SECONDS = 1


class LanguageModel:
    """A checkpoint or an ONNX export, from a folder or by its Hugging Face name.

    Any number of threads may use it at once. Their texts share the model's steps, and a prompt that
    starts as a recent text did is read only from where they differ. Neither changes an answer.
    """

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str],
        device: str = "cpu",
        threads: int | None = None,
        reproducible: bool = False,
        weights: str = "bf16",
        speculate: bool | Literal["always"] = True,
        *,
        onnx: str | None = None,
        context_length: int | None = None,
        max_texts: int = 32,
        kept_texts: int = 4,
        cache_memory: int | None = None,
    ) -> None:
        # Whatever can be refused is, before a long download or export.
        to_device([0], device)
        if weights not in ("bf16", "int8", "int4"):
            raise Error(f'weights must be "bf16", "int8" or "int4", not {weights!r}')
        if speculate not in _SPECULATION:
            raise Error(f'speculate must be True, False or "always", not {speculate!r}')
        self.folder, export = files.find(os.fspath(name_or_folder), onnx)
        self._settings = GenerationSettings.read(self.folder)
        self._has_tokenizer = (self.folder / "tokenizer.json").exists()
        self._end_tokens = self.text.stop_tokens if self._has_tokenizer else end_tokens(self.folder)

        self.path = path = export or files.runnable(self.folder)
        with _progress_bar() as show:
            self.session = InferenceSession(
                path, device, threads, reproducible, weights=weights, on_progress=show
            )
        # An export cannot read its text again with other rotary factors.
        own = self._settings.context_length if path.is_dir() else self._settings.export_length
        self._max_texts = max_texts
        self._new_scheduler = partial(
            Scheduler,
            self.session,
            context_length=own if context_length is None else context_length,
            head_size=self._settings.head_size,
            speculation=_SPECULATION[speculate],
            max_texts=max_texts,
            kept_texts=kept_texts,
            cache_memory=cache_memory,
        )
        self._schedulers: dict[int, Scheduler] = {}
        self.context_length = self.scheduler.context_length

    @property
    def scheduler(self) -> Scheduler:
        """A forked process gets its own: the thread that was in a step has not come along."""
        process = os.getpid()
        return self._schedulers.get(process) or self._schedulers.setdefault(
            process, self._new_scheduler()
        )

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

    def generate_batch(
        self, prompts: Iterable[Prompt], *arguments: Any, **options: Any
    ) -> list[Answer]:
        """What `generate` gives for each prompt, but sooner: they share the model's steps."""
        if isinstance(prompts, str):
            raise Error("generate_batch takes a list of prompts, not a string")
        if options.get("constraint") is not None:
            raise Error("a constraint follows one answer, so a batch cannot share it")
        streams = [self.stream(prompt, *arguments, **options) for prompt in prompts]
        unstarted = iter(streams)
        running: list[AnswerStream] = []
        try:
            while running := [*running, *islice(unstarted, self._max_texts - len(running))]:
                for stream in running:
                    stream.poll()
                if any(stream.has_ended for stream in running):
                    running = [stream for stream in running if not stream.has_ended]
                else:
                    self.scheduler.step()
        finally:
            for stream in running:
                stream.close()
        return [stream.answer for stream in streams]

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
        score_prompt: bool = False,
        constraint: Constraint | None = None,
        continues: bool | None = None,
    ) -> AnswerStream:
        """`prompt` is one user message, a list of messages, or tokens to continue.

        `max_tokens` is 256 by default, or the model's own limit if that is less. `constraint` is
        given None and then each token of the answer. It returns a bit for each token that may come
        next. With `continues=False`, tokens are taken as a chat's, whose answer is a new text.
        """
        if not 0 <= seed < 2**64:
            raise Error(f"the seed must be at least 0 and below 2^64, not {seed}")
        if score_prompt and logprobs is None:
            raise Error("score_prompt needs logprobs")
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
        count, limit = self._limit(len(tokens), max_tokens, least=0 if score_prompt else 1)
        answer = Answer(tokens)
        if logprobs is not None:
            answer.logprobs, answer.top_logprobs = [], []
        if score_prompt:
            answer.prompt_logprobs, answer.prompt_top_logprobs = [], []
        after = tokens if (is_continued if continues is None else continues) else []
        has_text = self._has_tokenizer or stops.strings
        text = self.text.streamer(after=after) if has_text else None
        start = partial(
            self.scheduler.start,
            tokens,
            sampler,
            max_tokens=count,
            stop_tokens=list(self._end_tokens),
            scores_prompt=score_prompt,
            constraint=constraint,
        )
        return AnswerStream(answer, start, limit, text, stops)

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

    def _limit(self, prompt_length: int, max_tokens: int | None, least: int) -> tuple[int, str]:
        """The most tokens that the answer may have, and what sets that limit."""
        if max_tokens is not None and max_tokens < least:
            raise Error(f"max_tokens must be at least {least}, not {max_tokens}")
        limits = []
        if context := self.context_length:
            limits.append((context - prompt_length, f"the context length of {context}"))
        if max_tokens is None and (own := self._settings.max_tokens(prompt_length)) is not None:
            limits.append((own, "the model's own limit, which one of yours would replace"))
        count = _MAX_TOKENS if max_tokens is None else min(max_tokens, sys.maxsize)
        count, cause = min([*limits, (count, f"the limit of {count} tokens")], key=lambda x: x[0])
        if count < least:
            raise Error(
                f"the prompt has {prompt_length} tokens, which leaves no room within {cause}"
            )
        return count, cause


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
