"""Reads token counts out of a model's reply as it streams past, and keeps nothing else of it."""

import zlib
from typing import Any

from agentsan.model import attributes
from agentsan.model.unmocked import loads

_LARGEST_REPLY = 32 << 20
_ENVELOPES = ("response", "message")


class UsageReader:
    """Takes OpenAI-, Anthropic-, Gemini- and Ollama-style replies: JSON, JSON lines, or server-sent events."""

    def __init__(self, encoding: str = "") -> None:
        self._values: dict[str, Any] = {}
        self._counts: dict[str, int] = {}
        self.done = False
        self._rest = bytearray()
        self._events: bool | None = None
        self._inflate = zlib.decompressobj(zlib.MAX_WBITS | 32) if encoding.lower() in ("gzip", "deflate") else None

    def feed(self, data: bytes) -> None:
        if len(self._rest) > _LARGEST_REPLY:
            return
        try:
            self._rest += self._inflate.decompress(data, _LARGEST_REPLY) if self._inflate else data
        except zlib.error:
            return
        if self._events is None and (start := self._rest.lstrip()[:1]):
            self._events = start not in b"{["
        if self._events and b"\n" in self._rest:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                self._event(line)

    def finish(self) -> dict[str, Any]:
        if self._events:
            self._event(self._rest)
        else:
            self._document(self._rest)
        self._rest = bytearray()
        return self._values | _totals(self._counts)

    def _event(self, line: bytearray) -> None:
        self.done |= bytes(line.strip()) in (b"data: [DONE]", b"event: message_stop")
        if b'"usage' in line or not self._values:
            self._document(line.removeprefix(b"data:"))

    def _document(self, text: bytearray) -> None:
        try:
            parsed = loads(text)
        except (ValueError, RecursionError):
            _, newline, last = text.rstrip().rpartition(b"\n")
            if newline and not self._events:
                self._document(last)  # Of JSON lines, the last has the counts.
            return
        for document in parsed if isinstance(parsed, list) else [parsed]:
            if isinstance(document, dict):
                for part in (document, *map(document.get, _ENVELOPES)):
                    if isinstance(part, dict):
                        self._part(part)

    def _part(self, part: dict[str, Any]) -> None:
        if isinstance(model := part.get("model") or part.get("modelVersion"), str):
            self._values[attributes.RESPONSE_MODEL] = model
        if isinstance(usage := part.get("usage") or part.get("usageMetadata") or _of_ollama(part), dict):
            details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
            # A stream repeats its running totals, so the largest is the last.
            for key, count in (usage | (details if isinstance(details, dict) else {})).items():
                if isinstance(count, int):
                    self._counts[key] = max(count, self._counts.get(key, 0))


def _of_ollama(part: dict[str, Any]) -> dict[str, Any]:
    return {"prompt_tokens": part.get("prompt_eval_count"), "completion_tokens": part.get("eval_count")}


def _totals(counts: dict[str, int]) -> dict[str, int]:
    def first(*keys: str) -> int:
        return next((counts[key] for key in keys if counts.get(key)), 0)

    # Anthropic counts cached tokens beside its input tokens; the others count them within.
    beside = first("cache_read_input_tokens") + first("cache_creation_input_tokens")
    totals = {
        attributes.INPUT_TOKENS: first("prompt_tokens", "promptTokenCount") or first("input_tokens") + beside,
        attributes.OUTPUT_TOKENS: first("completion_tokens", "output_tokens", "candidatesTokenCount")
        + first("thoughtsTokenCount"),
        attributes.CACHE_READ_TOKENS: first("cached_tokens", "cache_read_input_tokens", "cachedContentTokenCount"),
        attributes.CACHE_WRITE_TOKENS: first("cache_creation_input_tokens"),
    }
    return {key: count for key, count in totals.items() if count}
