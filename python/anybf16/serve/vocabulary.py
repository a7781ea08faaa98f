"""The bytes of each token, and the masks that keep an answer to a JSON schema."""

import json
from functools import cached_property
from typing import Any

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from anybf16.generate.model import Constraint
from anybf16.generate.text import Text
from anybf16.serve.errors import ApiError

# With free white space, a small model may write nothing else.
_JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Vocabulary:
    def __init__(self, text: Text) -> None:
        self._text = text
        self.size: int = text.tokenizer.get_vocab_size()

    @cached_property
    def tokenizer(self) -> LLTokenizer:
        """It takes most of a second to make, and few requests need it."""
        ends = [token for token in self._text.stop_tokens if token < self.size]
        try:
            return LLTokenizer(self._text.tokenizer.to_str(), eos_token=ends or None)
        except ValueError as error:
            message = f"logprobs and response_format cannot use this model's tokenizer: {error}"
            raise ApiError(message) from None

    def bytes_of(self, token: int) -> bytes:
        if token >= self.size:  # A model may have more logits than its tokenizer has tokens.
            return b""
        if self.tokenizer.is_special_token(token):
            return str(self._text.tokenizer.id_to_token(token)).encode()
        return self.tokenizer.decode_bytes([token])

    def name_of(self, token: int) -> str:
        """Part of a character is spelled as OpenAI spells it, so that no two tokens look alike."""
        spelled = self.bytes_of(token)
        try:
            return spelled.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in spelled)

    def constraints(self, schema: dict[str, Any], count: int) -> list[Constraint]:
        """One for each of `count` answers."""
        if not self._text.stop_tokens:
            raise ApiError("the model has no end token to close JSON with", param="response_format")
        try:
            grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), _JSON_LAYOUT)
        except ValueError as error:
            raise ApiError(f"the schema is not valid: {error}", param="response_format") from None
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(self.tokenizer, grammar, log_level=0, limits=limits)
        _check(matcher)
        return [_following(matcher.deep_copy()) for _ in range(count)]


def _check(matcher: LLMatcher) -> None:
    if matcher.is_error():
        message = f"the schema is not supported: {matcher.get_error()}"
        raise ApiError(message, param="response_format")


def _following(matcher: LLMatcher) -> Constraint:
    def mask_after(token: int | None) -> bytes:
        if token is not None:
            matcher.consume_token(token)
        mask = matcher.compute_bitmask()
        _check(matcher)
        return mask

    return mask_after
