"""URLs without their secrets."""

import re

MODEL_PATHS = ("/chat/completions", ":generateContent", ":streamGenerateContent", ":rawPredict", ":streamRawPredict")

_PARTS = re.compile(r"([^:/]+)://(?:[^/?#]*@)?([^/?#]*)([^?#]*)")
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
    import hashlib

    def masked(part: str) -> str:
        return "~" + hashlib.sha256(part.encode(errors="replace")).hexdigest()[:8] if _TOKEN.search(part) else part

    parts = without_credentials(url).rstrip("/").split("/")
    return "/".join([*parts[:3], *map(masked, parts[3:])])


def origin(url: str) -> str:
    return "/".join(url.split("/")[:3])
