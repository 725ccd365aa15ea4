"""Tells a program's options from its operands."""

from typing import NamedTuple


class Options(NamedTuple):
    given: dict[str, str]
    operands: list[str]
    pairs: list[tuple[str, str]]  # Each option that took a value, as often as it was given.

    def has(self, *names: str) -> bool:
        return any(name in self.given for name in names)

    def values(self, *names: str) -> list[str]:
        return [self.given[name] for name in names if self.given.get(name)]

    def every(self, *names: str) -> list[str]:
        return [value for name, value in self.pairs if name in names]


def parse(words: list[str], valued: str = "", *, leading: bool = False) -> Options:
    """`valued` lists the options that take a value. With `leading`, options end at the first operand."""
    options, takers, rest = Options({}, [], []), valued.split(), iter(words)
    for word in rest:
        if word == "--":
            options.operands.extend(rest)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.given[name] = next(rest, "") if name in takers and not equals else value
            options.pairs.append((name, options.given[name]))
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in takers:
                    options.given[f"-{letter}"] = word[at:] or next(rest, "")
                    options.pairs.append((f"-{letter}", options.given[f"-{letter}"]))
                    break
                options.given[f"-{letter}"] = ""
        else:
            options.operands.extend([word, *rest] if leading else [word])
    return options
