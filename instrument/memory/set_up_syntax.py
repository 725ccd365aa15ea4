"""Finds, by their syntax, a function's set-ups: work that it does only if it finds the result missing.

Whoever finds the result there must be one that would otherwise have made it. So the test has to decide alone, and the
work has to leave what the test looks for.
"""

import ast
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.variables import BLOCKS, DEFINITIONS

_EXISTS = ("exists", "is_file", "is_dir", "isfile", "isdir", "lexists")
_WITH, _LOOPS = (ast.With, ast.AsyncWith), (ast.For, ast.AsyncFor)
_STEPS = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, *_WITH)


class Names(NamedTuple):
    shared: Container[str]  # The variables that other functions can change.
    local: Container[str]  # Those that the function is given, or assigns.


class Subject(NamedTuple):
    """What is looked for: a path, an item of a container, an attribute of an object, or a variable."""

    holder: ast.expr | None = None  # The container or the object.
    name: str = ""  # Of the attribute or the variable.
    key: ast.expr | None = None  # The path, or the item's key.
    awaited: bool = False

    @property
    def is_path(self) -> bool:
        return self.holder is None and self.key is not None

    def is_like(self, other: "Subject") -> bool:
        return self.name == other.name and _alike(self.holder, other.holder) and _alike(self.key, other.key)


def _alike(one: ast.expr | None, other: ast.expr | None) -> bool:
    if one is None or other is None:
        return one is other
    return idioms.last_name(one) == idioms.last_name(other) and ast.unparse(one) == ast.unparse(other)


class Test(NamedTuple):
    node: ast.expr
    subject: Subject
    missing: bool  # The node's truth when the subject is missing.
    last: ast.stmt | None  # Of the work. None for a first look, before the lock under which it is made again.
    publishes: bool = False  # The subject is there only once the work is over.


def in_block(block: list[ast.stmt], names: Names) -> Iterator[Test]:
    for index, statement in enumerate(block):
        yield from _of_if(block, index, names)
        for inner in () if isinstance(statement, DEFINITIONS) else _blocks_of(statement):
            yield from in_block(inner, names)


def _blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in BLOCKS:
        if (block := getattr(node, field, None)) and isinstance(block[0], ast.stmt):
            yield block
        else:
            yield from (clause.body for clause in block or ())


def _of_if(block: list[ast.stmt], index: int, names: Names) -> Iterator[Test]:
    branching, before = block[index], block[index - 1] if index else None
    if not isinstance(branching, ast.If):
        return
    for truth in (True, False):
        work, other = (branching.body, branching.orelse) if truth else (branching.orelse, branching.body)
        for node, missing in _deciding(branching.test, truth):
            if (subject := _subject(node, missing, before, names)) is not None:
                whole = [*work, *block[index + 1 :]] if other and isinstance(other[-1], idioms.LEAVING) else work
                if (test := _test(Test(node, subject, missing, None), whole, names)) is not None:
                    yield test


def _deciding(test: ast.expr, truth: bool) -> Iterator[tuple[ast.expr, bool]]:
    """The parts of a condition that give it this truth by themselves, each with the truth by which it does."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _deciding(test.operand, not truth)
    elif not isinstance(test, ast.BoolOp):
        yield test, truth
    elif isinstance(test.op, ast.Or) is truth:
        for part in test.values:
            yield from _deciding(part, truth)


def _subject(node: ast.expr, truth: bool, before: ast.stmt | None, names: Names) -> Subject | None:
    """What the node, if it has this truth, has found missing."""
    match node, truth:
        case (ast.Compare(key, [ast.NotIn()], [holder]), True) | (ast.Compare(key, [ast.In()], [holder]), False):
            return _item(holder, key)
        case ast.Compare(value, [ast.Is() | ast.Eq()], [ast.Constant(None | False)]), True:
            return _looked_at(value, before, names)
        case ast.Compare(value, [ast.IsNot() | ast.NotEq()], [ast.Constant(None | False)]), False:
            return _looked_at(value, before, names)
    return None if truth else _looked_at(node, before, names)


def _looked_at(value: ast.expr, before: ast.stmt | None, names: Names) -> Subject | None:
    match value, before:
        case ast.Name(name), _ if name not in names.shared:
            is_copy = isinstance(before, ast.Assign) and _alike(before.targets[0], value)
            return _looked_at(before.value, None, names) if is_copy else None  # type: ignore[union-attr]
        case ast.NamedExpr(_, source), _:
            return _looked_at(source, None, names)
        case ast.Await(call), _ if (subject := _looked_at(call, None, names)) and subject.is_path:
            return subject._replace(awaited=True)
    return _asked_by(value) if isinstance(value, ast.Call) else _place(value)


def _asked_by(call: ast.Call) -> Subject | None:
    match call.func, call.args:
        case _ if call.keywords or ast.Starred in map(type, call.args):
            return None
        case (ast.Attribute(path, _), []) | (_, [path]) if idioms.last_name(call) in _EXISTS:
            return Subject(key=path)
        case ast.Attribute(holder, "get"), [key] | [key, ast.Constant(None | False)]:
            return _item(holder, key)
        case ast.Name("hasattr"), [holder, ast.Constant(str(name))]:
            return Subject(holder, name)
        case ast.Name("getattr"), [holder, ast.Constant(str(name)), ast.Constant(None | False)]:
            return Subject(holder, name)
    return None


def _place(node: ast.expr) -> Subject | None:
    if isinstance(node, ast.Subscript):
        return _item(node.value, node.slice)
    if isinstance(node, ast.Attribute):
        return Subject(node.value, node.attr)
    return Subject(name=node.id) if isinstance(node, ast.Name) else None


def _item(holder: ast.expr, key: ast.expr) -> Subject | None:
    is_plain = not any(isinstance(part, ast.Slice | ast.Starred) for part in (key, *getattr(key, "elts", ())))
    return Subject(holder, key=key) if is_plain else None


def _test(test: Test, work: list[ast.stmt], names: Names) -> Test | None:
    subject, steps = test.subject, list(_steps(work))
    if not steps:
        return None
    if (repeated := _repeated(subject, work, names)) is not None:
        again, locks = repeated
        is_common = any(_goes_with(lock, subject, names) for lock in locks)
        return test if is_common and (again.publishes or subject.is_path) else None
    if subject.is_path:  # Whether the work has made the path is seen when it is over.
        return test._replace(last=steps[-1]) if _acts(work) else None
    store = next((one for one in steps if any(map(subject.is_like, _stored(one)))), None)
    if store is None or not _acts(work):
        return None
    is_last = store in work and not _acts(
        one for one in work[work.index(store) + 1 :] if not isinstance(one, idioms.LEAVING)
    )
    return test._replace(last=steps[-1], publishes=is_last or store is steps[-1])


def _repeated(subject: Subject, work: list[ast.stmt], names: Names) -> tuple[Test, list[ast.expr]] | None:
    """The same test, made again once these locks are held."""
    for block in (one for one in work if isinstance(one, _WITH)):
        for index in range(len(block.body)):
            for again in _of_if(block.body, index, names):
                if subject.is_like(again.subject):
                    return again, [item.context_expr for item in block.items]
    return None


def _goes_with(lock: ast.expr, subject: Subject, names: Names) -> bool:
    """Whether all who share the subject share the lock. One who looks first never reaches it, so this is not seen."""
    if isinstance(lock, ast.Subscript):
        return _alike(lock.slice, subject.key) and _goes_with(lock.value, subject, names)
    if isinstance(lock, ast.Attribute):
        owner = subject.holder.value if subject.key and isinstance(subject.holder, ast.Attribute) else subject.holder
        return _alike(lock.value, owner) or _goes_with(lock.value, subject, names)
    return lock.id not in names.local if isinstance(lock, ast.Name) else idioms.last_name(lock).endswith("FileLock")


def _steps(work: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that are sure to run, and to end on their own first line. A `with` follows what it holds."""
    for statement in work:
        if isinstance(statement, idioms.LEAVING):
            return
        if isinstance(statement, (*_WITH, ast.Try)):
            yield from _steps(inner := [*statement.body, *getattr(statement, "orelse", ())])
            if isinstance(inner[-1], idioms.LEAVING):
                return
        if isinstance(statement, _STEPS) or (isinstance(statement, _LOOPS) and _runs_to_its_end(statement)):
            yield statement


def _runs_to_its_end(loop: ast.For | ast.AsyncFor) -> bool:
    return not loop.orelse and ast.Break not in map(type, ast.walk(loop))


def _acts(statements: Iterable[ast.stmt]) -> bool:
    """Whether they may touch a resource. Noting a key in a set does not."""
    others = (one for one in statements if not (isinstance(one, ast.Expr) and _stored(one)))
    return any(isinstance(node, ast.Call | ast.Await) for one in others for node in ast.walk(one))


def _stored(statement: ast.stmt) -> list[Subject]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(holder, "add" | "append"), [key], [])):
            return [Subject(holder, key=key)]
        case ast.Assign(targets):
            pass
        case ast.AnnAssign(target, _, value) if value is not None:
            targets = [target]
        case _:
            return []
    return list(filter(None, map(_place, targets)))
