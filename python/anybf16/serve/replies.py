"""From a request's parameters to its answers, and from those to OpenAI's objects."""

import math
import secrets
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from anybf16.generate.answer import Answer, AnswerStream
from anybf16.generate.model import Constraint, LanguageModel
from anybf16.serve.errors import ApiError
from anybf16.serve.parameters import ChatParameters, CompletionParameters, Parameters
from anybf16.serve.vocabulary import Vocabulary
from anybf16.serve.worker import Update

type Json = dict[str, Any]
# A token, its log-probability, and the likeliest tokens at its place.
type Scored = tuple[int, float, dict[int, float]]

# JSON has no infinity. This is OpenAI's value for a token that is too unlikely.
_LEAST_LOGPROB = -9999.0


def _finite(logprob: float) -> float:
    return logprob if math.isfinite(logprob) else _LEAST_LOGPROB


def _scored(answer: Answer, places: range) -> list[Scored]:
    logprobs, tops = answer.logprobs or [], answer.top_logprobs or []
    return [(answer.tokens[i], logprobs[i], tops[i]) for i in places]


class Reply[Given: Parameters](ABC):
    """What the two kinds of request share."""

    id_prefix: str
    kind: str
    chunk_kind: str

    def __init__(self, model: LanguageModel, vocabulary: Vocabulary, given: Given) -> None:
        self.given = given
        self.streams: list[AnswerStream] = []
        self._model = model
        self._vocabulary = vocabulary
        self._head = {"id": self.id_prefix + secrets.token_hex(12), "created": int(time.time())}
        self._begun: set[int] = set()

    @abstractmethod
    def prepare(self) -> None:
        """Makes the `streams`. It may take long, and runs no step."""

    @abstractmethod
    def _content(self, update: Update, is_first: bool) -> Json:
        """The text and the log-probabilities of a choice."""

    @property
    def count(self) -> int:
        """Of the answers."""
        return self.given.n

    def whole(self, updates: Iterable[Update]) -> Json:
        choices = [self._choice(update) for update in sorted(updates, key=lambda u: u.index)]
        return self._head | {"object": self.kind, "choices": choices, "usage": self._usage()}

    def chunk(self, update: Update) -> Json:
        chunk = self._head | {"object": self.chunk_kind, "choices": [self._choice(update)]}
        return chunk | ({"usage": None} if self.given.stream_options.include_usage else {})

    def usage_chunk(self) -> Json:
        return self._head | {"object": self.chunk_kind, "choices": [], "usage": self._usage()}

    def _choice(self, update: Update) -> Json:
        is_first = update.index not in self._begun
        self._begun.add(update.index)
        reason = self.streams[update.index].answer.finish_reason if update.is_last else None
        return {"index": update.index, **self._content(update, is_first), "finish_reason": reason}

    def _usage(self) -> Json:
        prompt = sum(len(s.answer.prompt_tokens) for s in self.streams[:: self.given.n])
        made = sum(len(stream.answer.tokens) for stream in self.streams)
        return {"prompt_tokens": prompt, "completion_tokens": made, "total_tokens": prompt + made}

    def _add_streams(self, prompt: list[int], max_tokens: int, **options: Any) -> None:
        """The `n` answers to one prompt. Answer i is the one that the seed plus i would get."""
        given, context = self.given, self._model.context_length
        if context is not None and len(prompt) + min(max_tokens, 1) > context:
            message = f"the prompt has {len(prompt)} tokens, and the context length is {context}"
            raise ApiError(message, code="context_length_exceeded")
        if options.get("logprobs") is not None:
            self._vocabulary.bytes_of(0)  # If it cannot, that is found before any step.
        schema = given.response_format.definition
        constraints: Sequence[Constraint | None] = (
            [None] * given.n if schema is None else self._vocabulary.constraints(schema, given.n)
        )
        seed = secrets.randbits(64) if given.seed is None else given.seed
        self.streams += [
            self._model.stream(
                prompt,
                max_tokens,
                # A top_p of zero leaves only the likeliest token.
                given.temperature if given.top_p > 0 else 0,
                given.top_p or 1,
                (seed + i) % 2**64,
                given.stop,
                top_k=given.top_k,
                min_p=given.min_p,
                repetition_penalty=given.repetition_penalty,
                presence_penalty=given.presence_penalty,
                frequency_penalty=given.frequency_penalty,
                constraint=constraint,
                **options,
            )
            for i, constraint in enumerate(constraints)
        ]


class ChatReply(Reply[ChatParameters]):
    id_prefix = "chatcmpl-"
    kind = "chat.completion"
    chunk_kind = "chat.completion.chunk"

    def prepare(self) -> None:
        given = self.given
        messages = [message.for_template() for message in given.messages]
        limits = (given.max_completion_tokens, given.max_tokens, sys.maxsize)
        self._add_streams(
            self._model.text.apply_template(messages, given.chat_template_kwargs),
            next(limit for limit in limits if limit is not None),
            logprobs=given.top_logprobs if given.logprobs else None,
            continues=False,
        )

    def _content(self, update: Update, is_first: bool) -> Json:
        message = ({"role": "assistant"} if is_first else {}) | {"content": update.text}
        logprobs = None
        if self.given.logprobs:
            content = [
                self._entry(token, logprob)
                | {"top_logprobs": [self._entry(*x) for x in top.items()]}
                for token, logprob, top in _scored(self.streams[update.index].answer, update.tokens)
            ]
            logprobs = {"content": content, "refusal": None}
        return {"delta" if self.given.stream else "message": message, "logprobs": logprobs}

    def _entry(self, token: int, logprob: float) -> Json:
        name, spelled = self._vocabulary.name_of(token), self._vocabulary.bytes_of(token)
        return {"token": name, "logprob": _finite(logprob), "bytes": list(spelled)}


class CompletionReply(Reply[CompletionParameters]):
    id_prefix = "cmpl-"
    kind = chunk_kind = "text_completion"

    @property
    def count(self) -> int:
        return self.given.n * len(self.given.prompts)

    def prepare(self) -> None:
        given, text = self.given, self._model.text
        self._echoes: list[str] = []
        # For each answer, where its next token starts in the prompt and the answer together.
        self._offsets: list[int] = []
        for prompt in given.prompts:
            tokens = text.encode(prompt) if isinstance(prompt, str) else prompt
            if (greatest := max(tokens, default=0)) >= self._vocabulary.size:
                raise ApiError(f"token {greatest} is not in the vocabulary", param="prompt")
            scores = given.echo and (given.logprobs is not None or given.max_tokens == 0)
            logprobs = (given.logprobs or 0) if scores else given.logprobs
            self._add_streams(tokens, given.max_tokens, logprobs=logprobs, score_prompt=scores)
            spelled = prompt if isinstance(prompt, str) else text.tokenizer.decode(tokens, False)
            self._echoes += [spelled if given.echo else ""] * given.n
            self._offsets += [0 if given.echo else len(spelled)] * given.n

    def _content(self, update: Update, is_first: bool) -> Json:
        text = (self._echoes[update.index] if is_first else "") + update.text
        if self.given.logprobs is None:
            return {"text": text, "logprobs": None}

        answer = self.streams[update.index].answer
        scored = _scored(answer, update.tokens)
        unscored = answer.prompt_tokens[:1] if self.given.echo and is_first else []
        if unscored:
            own = answer.prompt_logprobs or [], answer.prompt_top_logprobs or []
            scored[:0] = zip(answer.prompt_tokens[1:], *own, strict=True)
        tokens = unscored + [token for token, _, _ in scored]
        *offsets, self._offsets[update.index] = accumulate(
            map(self._characters_of, tokens), initial=self._offsets[update.index]
        )
        name, nulls = self._vocabulary.name_of, [None] * len(unscored)
        tops = [{**top, token: logprob} for token, logprob, top in scored]
        logprobs = {
            "tokens": [name(token) for token in tokens],
            "token_logprobs": [*nulls, *(_finite(logprob) for _, logprob, _ in scored)],
            "top_logprobs": [
                *nulls,
                *({name(t): _finite(x) for t, x in top.items()} for top in tops),
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs}

    def _characters_of(self, token: int) -> int:
        """How many start in it. In UTF-8, only the later bytes of a character are 10xxxxxx."""
        return sum(byte >> 6 != 0b10 for byte in self._vocabulary.bytes_of(token))
