"""Ending a text before a stop string, while it streams."""

from collections.abc import Sequence

from anybf16._core import Error


class StopStrings:
    """Passes pieces of text on, but holds back what may be the start of a stop string."""

    def __init__(self, strings: str | Sequence[str] | None) -> None:
        self.strings = [strings] if isinstance(strings, str) else list(strings or [])
        if not all(isinstance(string, str) and string for string in self.strings):
            raise Error("each stop string must be a string that is not empty")
        self.found = False
        self._held = ""

    def __call__(self, piece: str) -> str:
        text = self._held + piece
        self._held = ""
        if self.found:
            return ""
        # The one that ends first, so that the result does not depend on how the text is cut up.
        matches = [(at + len(s), at) for s in self.strings if (at := text.find(s)) >= 0]
        if matches:
            self.found = True
            return text[: min(matches)[1]]
        for start in range(len(text)):
            if any(string.startswith(text[start:]) for string in self.strings):
                self._held = text[start:]
                return text[:start]
        return text

    def finish(self) -> str:
        """What is still held back once the last piece has come."""
        held, self._held = self._held, ""
        return held
