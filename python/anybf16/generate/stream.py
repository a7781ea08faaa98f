"""Decoding tokens one at a time."""

import codecs
import re
from collections.abc import Sequence

import tokenizers

_REPLACEMENT = "\ufffd"
_BYTE_TOKEN = re.compile("<0x([0-9A-Fa-f]{2})>")


class TextStream:
    """Gives each token's text, so that the pieces add up to the decoded whole.

    Part of a character is held back until the rest comes. Bytes that are not UTF-8 become U+FFFD.
    Special tokens have no text.
    """

    def __init__(self, tokenizer: tokenizers.Tokenizer, after: Sequence[int] = ()) -> None:
        """`after` is the text that the stream continues, if any."""
        self._tokenizer = tokenizer
        self._special = {t for t, a in tokenizer.get_added_tokens_decoder().items() if a.special}
        # The tokenizer would replace a whole run of byte tokens for one stray byte among them.
        self._bytes = codecs.getincrementaldecoder("utf-8")("replace")
        # The tokens that are decoded with the next one, and how many of their characters are out.
        self._tokens: list[int] = []
        self._given = 0
        self._restart([token for token in after if self._has_text(token)][-1:])

    def __call__(self, token: int) -> str:
        if not self._has_text(token):
            return ""
        byte = self._byte_of(token)
        # The tokenizer decodes the very first character, since it may strip a space there.
        if byte is not None and (self._tokens or not byte.isascii()):
            piece = self._held_text() + self._bytes.decode(byte)
            self._restart([token])
            return piece

        piece = self._bytes.decode(b"", final=True)
        self._tokens.append(token)
        text: str = self._tokenizer.decode(self._tokens)
        piece += text.removesuffix(_REPLACEMENT)[self._given :]
        if text.endswith(_REPLACEMENT):
            self._given = max(self._given, len(text) - 1)
        else:
            self._restart([token])
        return piece

    def finish(self) -> str:
        """What is still held back once the last token has come."""
        piece = self._held_text() + self._bytes.decode(b"", final=True)
        self._restart(self._tokens[-1:])
        return piece

    def _restart(self, context: list[int]) -> None:
        """A token is decoded after another, which decides whether it starts with a space."""
        self._tokens = context
        self._given = len(self._tokenizer.decode(context))

    def _held_text(self) -> str:
        return str(self._tokenizer.decode(self._tokens)[self._given :])

    def _has_text(self, token: int) -> bool:
        return token not in self._special and self._tokenizer.id_to_token(token) is not None

    def _byte_of(self, token: int) -> bytes | None:
        """SentencePiece spells the characters that it lacks as tokens such as <0xE7>."""
        name = self._tokenizer.id_to_token(token)
        match = _BYTE_TOKEN.fullmatch(name)
        is_byte = match and len(self._tokenizer.decode([token])) <= 1
        return bytes.fromhex(match[1]) if match and is_byte else None
