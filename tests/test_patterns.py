"""Whether two resources, as people write them, overlap."""

import itertools
import random

import pytest

from agentsan.model import patterns, urls


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("data", "data/a/b.txt", True),
        ("data", "data2", False),
        ("./data//x/../a", "file:data/a/", True),
        ("data/**", "data", True),
        ("data/*.csv", "data/report.*", True),
        ("data/*.csv", "data/*.json", False),
        ("data/*.csv", "data", True),
        ("**/*.md", "**/*.py", False),
        ("**/*.md", "src/app.py", False),
        ("**/*.md", "src", True),
        ("**/*.py", "Dockerfile", False),
        ("**/*.py", ".gitignore", False),
        ("**/*", "LICENSE", True),
        ("**/*.py", ".github", True),
        ("site.com", "site.com/*.md", True),
        ("log[0-4]", "log[5-9]", False),
        ("log[0-5]", "log[!0-4]", True),
        ("app/[id].tsx", "app/[id].tsx", True),
        (".", "a/b", True),
        ("crm:customers", "CRM:customers/42", True),
        ("crm:customers/4", "crm:customers/42", False),
        ("crm:customers/*", "customers/42", False),
        ("https://user:pw@API.example.com:443/v1/?key=1", "https://api.example.com/v1/items", True),
    ],
)
def test_overlap(one, other, expected):
    one, other = patterns.normalise(one), patterns.normalise(other)
    assert patterns.overlap(one, other) is patterns.overlap(other, one) is expected


def test_overlap_agrees_with_enumeration():
    rng = random.Random(0)
    names = ["".join(letters) for size in (1, 2) for letters in itertools.product("ab", repeat=size)]
    paths = ["x:" + "/".join(parts) for parts in itertools.product(names, repeat=4)]
    parts = ["a", "b", "ab", "*", "a*", "*b", "?", "??", "[ab]", "[!a]", "**"]
    members = {}
    for _ in range(60):
        pattern = "x:" + "/".join(rng.choices(parts, k=rng.randint(1, 2)))
        members[pattern] = {path for path in paths if patterns.covers(pattern, path)}
    for one, other in itertools.combinations(members, 2):
        assert patterns.overlap(one, other) == bool(members[one] & members[other]), (one, other)


def test_an_escaped_name_is_literal():
    pattern = patterns.normalise(patterns.escape("a*[b]?"), "/w[1]")
    assert not patterns.is_glob(pattern) and patterns.unescape(pattern) == "file:/w[1]/a*[b]?"
    assert not patterns.covers(pattern, "file:/w[1]/axb1")


def test_secrets_are_stripped_from_urls():
    cleaned = urls.without_secrets("https://me:pw@hooks.example.com/services/T0/aB3dE5gH7jK9mN1pQ3sT5vW7?key=k#x")
    assert cleaned.startswith("https://hooks.example.com/services/T0/~") and "aB3" not in cleaned
