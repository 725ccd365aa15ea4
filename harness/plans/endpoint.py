"""Asks an OpenAI-compatible endpoint for a chat completion."""

import http.client
import json
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Any

from agentsan.config import fields, sizes
from agentsan.harness.plans.prompts import Message
from agentsan.harness.plans.schemas import Schema
from agentsan.model import urls
from agentsan.model.errors import UsageError

_PATH = "/chat/completions"
_SHOWN = 200
_LARGEST = 64 * sizes.MIB  # A longer reply is cut off, and so is no chat completion.


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would hand the key to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class _Refused(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120.0

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("http://", "https://")):
            raise fields.wrong("endpoint", "a URL that starts with http:// or https://", self.url)
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise UsageError("the API key: expected one line of ASCII text")
        fields.amount(self.timeout, "timeout", positive=True)

    def __call__(self, messages: list[Message], schema: Schema) -> str:
        """A server that has no structured output is asked again without it."""
        body = {"model": self.model, "messages": messages}
        strict = {"type": "json_schema", "json_schema": {"name": "parallel_plan", "strict": True, "schema": schema}}
        try:
            try:
                return self._ask(body | {"response_format": strict})
            except _Refused as refusal:
                if "response_format" not in str(refusal) and "json_schema" not in str(refusal):
                    raise
                return self._ask(body)
        except _Refused as refusal:
            raise self._error(str(refusal)) from None

    def _ask(self, body: dict[str, Any]) -> str:
        data = self._post(json.dumps(body).encode())
        try:
            message = json.loads(data)["choices"][0]["message"]
            content = message.get("content") or message.get("refusal") or ""
            return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._error(f"expected a chat completion, got {data.decode(errors='replace')}") from None

    def _post(self, data: bytes) -> bytes:
        base, mark, query = self.url.partition("?")
        headers = {"Content-Type": "application/json", "User-Agent": "agentsan"}
        headers |= {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        try:
            request = urllib.request.Request(base.rstrip("/").removesuffix(_PATH) + _PATH + mark + query, data, headers)
            with urllib.request.build_opener(_NoRedirects).open(request, timeout=self.timeout) as response:
                return bytes(response.read(_LARGEST))
        except urllib.error.HTTPError as error:
            with error:
                raise _Refused(f"HTTP {error.code}: {error.read(_LARGEST).decode(errors='replace')}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._error(f"no answer ({getattr(error, 'reason', error)})") from None

    def _error(self, text: str) -> UsageError:
        text = text.replace(self.api_key, "<key>") if self.api_key else text
        return UsageError(f"{urls.without_credentials(self.url)}: {' '.join(text.split())[:_SHOWN]}")
