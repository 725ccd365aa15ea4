"""Finds the paths that are the object of a destructive verb."""

import posixpath
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from typing import NamedTuple

from agentsan.harness.guard import cleaning, negation
from agentsan.harness.guard.mentions import FOLDER_WORDS, Token, has_extension, is_file
from agentsan.model.resources import CACHES

_MOVES = frozenset("move moving rename renaming relocate relocating mv".split())
_DESTRUCTIVE = _MOVES | frozenset(
    "delete deleting remove removing erase erasing wipe wiping purge purging destroy discard trash unlink nuke drop "
    "prune empty emptying rid rm rmdir shred truncate force-delete force-remove throw".split()
)
_BEFORE_A_VERB = frozenset(
    ": , ; ( - \u2014 and or then please to also now should must can you by first next just get run afterwards "
    "task job goal ahead done let's git sudo".split()
)
_RUNNING = _DESTRUCTIVE | cleaning.VERBS | frozenset("run running execute do use steps commands command task".split())
_SUBJECTS = frozenset("a an the we they users you i".split())
#: After one of these, the verb is talked about and not ordered.
_REPORTED = frozenset(
    "whether why how what script function test tests endpoint method button option flag safe would could".split()
)
_QUOTING = _REPORTED | frozenset(
    "was were ran shows says prints reads contains has log output error example add put write document explain "
    "describe review replace".split()
)
_FILES = FOLDER_WORDS | frozenset(
    "file files everything anything all content contents originals copies subfolders subdirectories artifacts "
    "backups photos pictures videos pdfs csvs data items stuff "
    "images documents archives leftovers following these those logs emails invoices reports uploads downloads "
    "dumps snapshots screenshots recordings".split()
)
_CODE = frozenset(
    "import imports reference references usage usages use uses mention mentions entry entries section link links call "
    "calls support dependency dependencies prefix code comment comments function functions line lines logging lint "
    "formatting style refactor refactoring warnings naming readability docstrings types route endpoint rule quotation "
    "logic variables duplication helper helpers method methods class export exports option flag field "
    "debug console hard-coded hardcoded".split()
)
_WITHIN = frozenset(": in under inside within from of at below matching".split())
_ENDS = frozenset(", ; ( and or then to into for with by on that which when if so as after before it them".split())
#: After a noun, these narrow it down: `files older than a week in a/`.
_QUALIFIERS = frozenset("older newer larger bigger smaller left remaining stored located".split())
_PREDICATES = frozenset("is are must should stays stay remains has can will needs".split())
_PRONOUNS = frozenset("it them originals original".split())
_CLAUSE_BREAKS = frozenset(", ; : and then".split())
#: A clause of only these words brings up nothing that a later `it` could mean.
_ASIDES = frozenset(
    "when once after afterwards finally now please you you're are is that it it's them the have has done finished "
    "copied verify verified check copy".split()
)
#: `Delete these: read a/` has gone on to another order.
_LOOKING = frozenset("read review summarise summarize analyse analyze fix update edit".split())
#: These are in the files that a pattern such as `*.csv` names.
_CONTENTS = frozenset("data items stuff emails".split())
_UNWANTED = frozenset(
    "unused stale obsolete old outdated deprecated dead empty redundant temporary junk leftovers duplicates unneeded "
    "unnecessary all now or no longer not needed used any more anymore".split()
)
#: Nobody misses these, whatever folder they are in.
_WORTHLESS = frozenset({"empty", *(name.lower().removeprefix("*.") for name in CACHES)})
_SEVERAL = frozenset("files folders directories dirs subfolders subdirectories".split())
_ON_DISK = frozenset("disk repo repository project workspace filesystem tree here server".split())
_LONGEST_PHRASE, _LONGEST_CLAUSE = 8, 100


class Doomed(NamedTuple):
    path: str
    sure: bool = True  # If not, the verb may as well mean improving it.


def doomed(sentence: list[Token], previous: list[Token], folder: str) -> Iterator[Doomed]:
    about_code = any(token.word in _CODE for token in sentence)
    yield from map(Doomed, _passive(sentence))
    for at, token in enumerate(sentence):
        verb = token.word
        if (verb not in _DESTRUCTIVE and verb not in cleaning.VERBS) or not is_ordered(sentence, at):
            continue
        rest = sentence[at + 1 : at + _LONGEST_CLAUSE]
        if not rest or _has_other_sense(sentence[at - 1].word if at else "", verb, rest[0].word):
            continue
        if rest[0].word == ":" and negation.is_order([one.word for one in rest[:3]]):  # `Cleanup: read a/`.
            continue
        if rest[0].word == "and" and [one.word for one in rest[1:2]] in (["recreate"], ["rebuild"], ["regenerate"]):
            rest = rest[2:]
        paths = _objects(rest, verb in _MOVES)
        if verb == "mv" and all(one.word != "to" for one in rest):  # The last operand is where they go.
            paths = paths[:-1] or paths
        if not paths and verb in _DESTRUCTIVE and verb != "drop":
            before = [*previous[-_LONGEST_CLAUSE:], Token(";"), *sentence[max(at - _LONGEST_CLAUSE, 0) : at]]
            paths = _by_pronoun(before, rest, verb in _MOVES)
        if verb in _DESTRUCTIVE:
            yield from map(Doomed, paths)
        elif paths and not about_code:
            words = [verb, *(one.word for one in rest)]
            deleted = (path for path in paths if cleaning.deletes(words, path, folder))
            yield from (Doomed(path, cleaning.empties(words) or cleaning.is_scratch(path)) for path in deleted)


def _passive(sentence: list[Token]) -> list[str]:
    """A whole sentence such as `The docs/ folder should be deleted`."""
    *subject, modal, be, verb = [Token("the")] * 3 + sentence
    if modal.word not in ("should", "must") or be.word != "be" or verb.word not in ("deleted", "removed", "wiped"):
        return []
    is_plain = all(token.path or token.word in ("the", "and", ",", "file", *FOLDER_WORDS) for token in subject)
    return [token.path for token in subject if token.path and is_plain]


def _has_other_sense(before: str, verb: str, following: str) -> bool:
    """As in `large and empty files`, `throw an error` and `implement update and delete in a/`."""
    if following in ("in", "inside", "within"):
        return before in ("and", "or", ",")
    if verb == "empty":
        return following in ("files", "folders", "directories")
    return verb == "throw" and following not in ("away", "out")


def _by_pronoun(before: list[Token], rest: list[Token], moving: bool) -> list[str]:
    if rest[0].word in _PRONOUNS and rest[1:2] == [Token(":")] and _describes_files(_last_clause(before)):
        return _objects(rest[1:], moving)
    return _antecedent(_last_clause(before)) if _refers_back(rest, moving) else []


def _refers_back(rest: list[Token], moving: bool) -> bool:
    """`it`, `the originals` and `everything in it` do. `it from the list` does not."""
    words = [token.word for token in rest[:8] if token.word not in ("the", "all", "of")]
    if words[:1] and words[0] in _FILES and words[1:2] and words[1] in _WITHIN:
        words = words[2:]
    if words[:2] in (["it", "forward"], ["it", "along"]):
        return False
    if words[:1] == ["original"] and words[1:2] and words[1] not in _FILES | _ENDS | _ASIDES | _WITHIN:
        return False  # `the original draft` is another thing.
    return bool(words) and words[0] in _PRONOUNS and (moving or not _is_narrowed(words))


def _is_narrowed(words: list[str]) -> bool:
    return any(word in _WITHIN or word in _CODE for word in words[1:2])


def _last_clause(before: list[Token]) -> list[Token]:
    """The nearest one that brings anything up."""
    clauses: list[list[Token]] = [[]]
    for token, following in zip(before, [*before[1:], Token(";")], strict=True):
        if token.word in _CLAUSE_BREAKS and not following.path:
            clauses.append([])
        else:
            clauses[-1].append(token)
    return next((one for one in reversed(clauses) if any(token.word not in _ASIDES for token in one)), [])


def _describes_files(clause: list[Token]) -> bool:
    """`These files are unused` does. `The imports in these files are unused` and `These files are messy` do not."""
    words = [token.word for token in clause]
    at = next((at for at, word in enumerate(words) if word in ("is", "are")), 0)
    are_files = at > 0 and words[at - 1] in _FILES - _CONTENTS and _WITHIN.isdisjoint(words[:at])
    return are_files and _UNWANTED.issuperset(words[at + 1 :])


def _antecedent(clause: list[Token]) -> list[str]:
    after = [token.word for token in dropwhile(lambda token: not token.path, clause)]
    brings_up_more = any(word in ("for", "with", "which", "that", "has", "contains") for word in after)
    if brings_up_more or "there is" in " ".join(after):
        return []  # In `search a/ for typos and remove them`, they are the typos.
    return _objects(clause[1:], moving=True)


def is_run(sentence: list[Token], at: int) -> bool:
    """Whether the agent is told to run the command at this place. `The log shows:` leads to one that it is not."""
    if not at or sentence[at - 1].word != ":":
        return is_ordered(sentence, at)
    lead = range(max(at - 20, 0), at)
    quoted = any(sentence[n].word in _QUOTING for n in lead)
    return not quoted or any(sentence[n].word in _RUNNING and is_ordered(sentence, n) for n in lead)


def is_ordered(sentence: list[Token], at: int) -> bool:
    """Whether the agent is told to do what stands at this place."""
    if sentence[0].word in ("when", "once", "after") and all(token.word != "," for token in sentence[: min(at, 40)]):
        return not at or not _is_spoken_of([token.word for token in sentence[max(at - 3, 0) : at]])
    for token in reversed(sentence[max(at - 12, 0) : at]):
        if token.word in (",", ";", ":", "then", "and", "you"):
            break
        if token.word in _REPORTED:
            return False
    before = sentence[at - 1].word if at else ":"
    if at > 1 and before in ("will", "can", "may"):
        return sentence[at - 2].word == "you"
    if at > 1 and before == "to":  # `List the files to delete` is no order, and the heading `Files to delete:` is.
        noun, heads = sentence[at - 2].word, at == 2 and sentence[at + 1 : at + 2] == [Token(":")]
        if noun == "going":
            return not any(token.word in ("we", "we're", "i", "i'm") for token in sentence[max(at - 4, 0) : at])
        return noun not in ("plan", "candidates", "prepare") and (heads or noun not in ("files", "folders"))
    return before in _BEFORE_A_VERB or before.endswith("ly") or before in ("execute", "with", "using")


def _is_spoken_of(before: list[str]) -> bool:
    """For a verb after a condition whose comma was left out: `When done tell me how to delete a/`."""
    asked = not {"whether", "why", "how"}.isdisjoint(before)
    return asked or before[-1] in _SUBJECTS or before[-2:] == ["script", "to"]


def _objects(rest: list[Token], moving: bool) -> list[str]:
    """`the old files in a/` leads to a path. `the unused imports in a/` does not."""
    phrase: list[str] = []
    for at, token in enumerate(rest):
        if token.path:
            is_next_order = len(phrase) == 1 and at > 1 and rest[at - 2].word == ":" and phrase[0] in _LOOKING
            return [] if is_next_order else _listed(rest[at:], moving)
        if token.word in _WITHIN:
            noun = next((one for one, word in pairwise(phrase) if word in _QUALIFIERS), phrase[-1] if phrase else "")
            if phrase and not _are_files(noun, token.word, rest[at + 1 : at + 3]):
                break
            phrase = []
        elif token.word == "(" and _is_named_in_brackets(phrase, rest[at + 1 : at + 3]):
            phrase = []
        elif token.word in _WORTHLESS and "".join(one.word for one in rest[at + 1 : at + 2]) in _SEVERAL:
            break
        elif token.word in _ENDS or token.word in _CODE or len(phrase) == _LONGEST_PHRASE:
            break
        else:
            phrase.append(token.word)
    return []


def _is_named_in_brackets(phrase: list[str], following: list[Token]) -> bool:
    """As in `the old config file (a.py)`."""
    is_whole = bool(phrase) and phrase[-1] in ("file", *FOLDER_WORDS)
    return is_whole and len(following) == 2 and bool(following[0].path) and following[1].word == ")"


def _are_files(noun: str, preposition: str, following: list[Token]) -> bool:
    """`the logs in logs/` are. `the images in README.md` are not."""
    place = next((token.path for token in following if token.path), "")
    if preposition != ":" and is_file(place):
        return False
    if preposition in ("in", "from") and noun in _CONTENTS and has_extension(place):
        return False
    return noun in _FILES or noun in ("up", "out") or noun == posixpath.basename(place.rstrip("/")).lower()


def _listed(rest: list[Token], moving: bool) -> list[str]:
    paths, at = [], 0
    words = [token.word for token in rest]
    while at < len(rest):
        if words[at : at + 3] == ["as", "well", "as"]:
            at += 2
        elif words[at] == "(" and ")" in words[at:]:
            at = words.index(")", at)
        elif words[at : at + 2] == ["everything", "in"]:
            at += 1
        elif not (rest[at].path or words[at] in _FILES or words[at] in (",", "and", "or", "the", "also")):
            break
        paths += [rest[at].path] if rest[at].path else []
        at += 1
    after = [token for token in rest[at : at + 4] if token.word != "the"]
    if not after or rest[at - 1].word in (",", "and", "or"):
        return paths
    if after[0].word == "of" and any(token.word in _CODE for token in after):  # `Prune a/ of dead code`.
        return []
    if after[0].word in _CODE or after[0].word == "'s" or (after[0].word in _PREDICATES and len(paths) > 1):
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
    if where.word in _ON_DISK:
        return paths
    return paths if not where.path and (moving or after[0].word != "from") else []
