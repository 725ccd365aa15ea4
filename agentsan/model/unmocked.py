"""JSON and hashing, from sources that tests do not mock. This may first be imported while a mock is in place."""

from _blake2 import blake2b, blake2s
from json import detect_encoding
from json.decoder import JSONDecoder
from json.encoder import JSONEncoder
from typing import Any

try:
    from _hashlib import openssl_sha256 as sha256
except ImportError:  # A Python without OpenSSL.
    from hashlib import sha256

__all__ = ["blake2b", "blake2s", "dumps", "loads", "sha256"]

dumps = JSONEncoder(sort_keys=True).encode  # So that equal documents have equal digests.
_decode = JSONDecoder().decode


def loads(text: str | bytes | bytearray) -> Any:
    return _decode(text if isinstance(text, str) else text.decode(detect_encoding(text), "surrogatepass"))
