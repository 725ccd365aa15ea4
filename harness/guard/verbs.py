"""Finds the paths that are the object of a destructive verb."""

import posixpath
from collections.abc import Iterator

from agentsan.harness.guard.mentions import FOLDER_WORDS, Token, has_extension

_MOVES = frozenset("move moving rename renaming relocate relocating mv".split())
_DESTRUCTIVE = _MOVES | frozenset(
    "delete deleting remove removing erase erasing wipe wiping purge purging destroy discard trash unlink nuke drop "
    "prune empty emptying rid rm rmdir".split()
)
#: These may as well mean improving code.
_CLEANING = frozenset("clean cleaning clear clearing cleanup clean-up".split())
_BEFORE_A_VERB = frozenset(
    ": , ; ( - \u2014 and or then please to also now should must can you by first next just get run afterwards "
    "task job goal ahead done let's".split()
)
_SUBJECTS = frozenset("a an the we they users you i".split())
#: After one of these, the verb is talked about and not ordered.
_REPORTED = frozenset(
    "whether why how what script function test tests endpoint method button option flag safe would could".split()
)
_FILES = FOLDER_WORDS | frozenset(
    "file files everything anything all content contents originals copies subfolders subdirectories artifacts "
    "backups photos pictures videos pdfs csvs data items stuff "
    "images documents archives leftovers following these those".split()
)
_CODE = frozenset(
    "import imports reference references usage usages use uses mention mentions entry entries section link links call "
    "calls support dependency dependencies prefix code comment comments function functions line lines logging lint "
    "formatting style refactor refactoring warnings naming readability docstrings types route endpoint rule quotation "
    "logic variables duplication helper helpers method methods class export exports option flag field".split()
)
_WITHIN = frozenset(": in under inside within from of at below matching".split())
_ENDS = frozenset(", ; ( and or then to into for with by on that which when if so as after before it them".split())
_LONGEST_PHRASE, _LONGEST_CLAUSE = 6, 100


def doomed(sentence: list[Token]) -> Iterator[str]:
    about_code = any(token.word in _CODE for token in sentence)
    for at, token in enumerate(sentence):
        if (token.word in _DESTRUCTIVE or token.word in _CLEANING) and is_ordered(sentence, at):
            paths = _objects(sentence[at + 1 : at + _LONGEST_CLAUSE], token.word in _MOVES)
            yield from (path for path in paths if token.word in _DESTRUCTIVE or not (about_code or _is_file(path)))


def _is_file(path: str) -> bool:
    return has_extension(path) and "*" not in path


def is_ordered(sentence: list[Token], at: int) -> bool:
    """Whether the agent is told to do what stands at this place."""
    if sentence[0].word in ("when", "once", "after") and all(token.word != "," for token in sentence[: min(at, 40)]):
        return not at or sentence[at - 1].word not in _SUBJECTS  # The comma before the order was left out.
    for token in reversed(sentence[max(at - 12, 0) : at]):
        if token.word in (",", ";", ":", "then", "and", "you"):
            break
        if token.word in _REPORTED:
            return False
    before = sentence[at - 1].word if at else ":"
    return before in _BEFORE_A_VERB or before.endswith("ly") or before in ("execute", "with", "using")


def _objects(rest: list[Token], moving: bool) -> list[str]:
    """`the old files in a/` leads to a path. `the unused imports in a/` does not."""
    phrase: list[str] = []
    for at, token in enumerate(rest):
        if token.path:
            return _listed(rest[at:], moving)
        if token.word in _WITHIN:
            if phrase and not _are_files(phrase[-1], token.word, rest[at + 1 : at + 3]):
                break
            phrase = []
        elif token.word in _ENDS or token.word in _CODE or len(phrase) == _LONGEST_PHRASE:
            break
        else:
            phrase.append(token.word)
    return []


def _are_files(noun: str, preposition: str, following: list[Token]) -> bool:
    """`the logs in logs/` are. `the images in README.md` are not."""
    place = next((token.path for token in following if token.path), "")
    if preposition != ":" and _is_file(place):
        return False
    return noun in _FILES or noun in ("up", "out") or noun == posixpath.basename(place.rstrip("/")).lower()


def _listed(rest: list[Token], moving: bool) -> list[str]:
    paths, at = [], 0
    while at < len(rest) and (rest[at].path or rest[at].word in _FILES or rest[at].word in (",", "and", "or", "the")):
        paths += [rest[at].path] if rest[at].path else []
        at += 1
    after = [token for token in rest[at : at + 4] if token.word != "the"]
    if not after or rest[at - 1].word in (",", "and", "or"):
        return paths
    if after[0].word in _CODE:
        return paths[:-1]
    return _located(paths, after, moving) if after[0].word in _WITHIN and len(after) > 1 else paths


def _located(paths: list[str], after: list[Token], moving: bool) -> list[str]:
    """`*.tmp in build/` is in that folder. Removing `a.py from .gitignore` deletes no file."""
    where = after[1]
    if where.path and not has_extension(where.path):
        inside = where.path.rstrip("/") + "/"
        return [
            path if path.startswith(inside) else posixpath.join(where.path, "**" if path.startswith("*") else "", path)
            for path in paths
        ]
    on_disk = where.word in ("disk", "repo", "repository", "project", "workspace", "filesystem", "tree", "here")
    return paths if on_disk or (not where.path and (moving or after[0].word != "from")) else []
