"""JSON and hashing, from sources that tests do not mock. This may first be imported while a mock is in place."""

from json.decoder import JSONDecoder
from json.encoder import JSONEncoder
from typing import Any

try:
    from _hashlib import openssl_sha256 as sha256
except ImportError:  # A Python without OpenSSL.
    from hashlib import sha256

__all__ = ["dumps", "loads", "sha256"]

dumps = JSONEncoder(sort_keys=True).encode
_decode = JSONDecoder().decode


def loads(text: str | bytes | bytearray) -> Any:
    return _decode(text if isinstance(text, str) else text.decode("utf-8-sig", "surrogatepass"))
