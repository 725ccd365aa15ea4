"""Short, fixed names for data of any length. Stores keep them, so how they are made must not change."""

import hashlib


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def of_value(value: object) -> str:
    """For text, which need not be valid Unicode, and for lists and tuples of text and numbers."""
    return of_bytes(ascii(value).encode())
