"""URLs without their secrets, and the resources that requests touch."""

import re

from agentsan.model.events import Mode

MODEL_PATHS = ("/chat/completions", ":generateContent", ":streamGenerateContent", ":rawPredict", ":streamRawPredict")

_TELEMETRY_PATHS = (
    *("/v1/traces", "/v1/metrics", "/v1/logs", "/v1/traces/ingest", "/api/public/ingestion"),
    *("/runs/multipart", "/api/v2/spans", "/envelope"),
)
#: None is a question about the server, which touches nothing. A method that is not here makes an effect.
_MODES = {
    **dict.fromkeys(("GET", "HEAD", "QUERY", "SEARCH", "PROPFIND", "REPORT"), Mode.READ),
    **dict.fromkeys(("PUT", "PATCH"), Mode.WRITE),
    **dict.fromkeys(("OPTIONS", "TRACE", "CONNECT")),
    "DELETE": Mode.DELETE,
}
#: Parameters that say who asks, how to answer, or on what condition, and not which document is meant.
_INCIDENTAL = re.compile(
    r"(.*[-_])?(token|secret|password|signature|sig|auth|credential|nonce|expires|timestamp)|api[-_]?key|x-(amz|goog)-.*"
    r"|_|fields|expand|include|format|alt|pretty|refresh|api[-_]version|rev|if_.*|if.*match",
    re.IGNORECASE,
)
_PARTS = re.compile(r"([^:/]+)://(?:[^/?#]*@)?([^/?#]*)([^?#]*)")
_QUERY_PART = re.compile(r"/~[0-9a-f]{8}\Z")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
#: A long unbroken run of letters and digits, as in a webhook's or a bot's address.
_TOKEN = re.compile(r"(?=[A-Za-z_]*\d)(?=[\d_]*[A-Za-z])\w{20,}", re.ASCII)


def without_credentials(url: str) -> str:
    """Drops the user, the password, the query and the fragment, and spells the host one way."""
    parts = _PARTS.match(url)
    if parts is None:
        return url.partition("?")[0]
    scheme = parts[1].lower()
    return f"{scheme}://{parts[2].lower().removesuffix(_DEFAULT_PORTS.get(scheme, ':'))}{parts[3]}"


def without_secrets(url: str) -> str:
    """As `without_credentials`, and a part of the path that looks like a token becomes a digest of it."""
    parts = without_credentials(url).rstrip("/").split("/")
    return "/".join([*parts[:3], *(_masked(one) if looks_like_token(one) else one for one in parts[3:])])


def _masked(text: str) -> str:
    from agentsan.model.services import digest  # It imports hashlib, which a hook call has no time for.

    return "~" + digest(text, 8)


def looks_like_token(text: str) -> bool:
    return _TOKEN.search(text) is not None or text.startswith(("sk-", "sk_", "ghp_", "xox", "eyJ"))


def origin(url: str) -> str:
    return "/".join(url.split("/")[:3])


def query_of(url: str) -> list[str]:
    """The parameters as `name=value`, in a fixed order."""
    return sorted(filter(None, url.partition("#")[0].partition("?")[2].split("&")))


def access_of(method: str, url: str) -> tuple[Mode, str] | None:
    """What a request does, and to which resource. None for telemetry, and for a question about the server."""
    mode, address = _MODES.get(method, Mode.EFFECT), without_secrets(url)
    if mode is None or (mode is Mode.EFFECT and address.endswith(_TELEMETRY_PATHS)):
        return None
    return mode, address if mode is Mode.EFFECT else address + query_part(url)


def query_part(url: str) -> str:
    """A last part for the resource, if the query says which document is meant. It is a digest: it may hold a key."""
    naming = [one for one in query_of(url) if not _INCIDENTAL.fullmatch(one.partition("=")[0])]
    return "/" + _masked("&".join(sorted(map(_decoded, naming)))) if naming else ""


def _decoded(text: str) -> str:
    """One spelling, whether or not it was encoded."""
    if "%" not in text and "+" not in text:
        return text
    from urllib.parse import unquote_plus  # A hook call has no time to import it.

    return unquote_plus(text)


def without_query_part(resource: str) -> str:
    return _QUERY_PART.sub("", resource) if "://" in resource else resource
