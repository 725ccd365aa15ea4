"""What a statement does to each table, by sqlglot. Each literal in it is the number of a slot."""

from __future__ import annotations  # `exp.Expr` is new in sqlglot 30.

import functools
import logging
from collections.abc import Iterator
from dataclasses import replace

import sqlglot
from sqlglot import exp

from agentsan.analysis.services.statements import Action, Bound, Definition, LockCall, Pins, Statement, Use

_SYSTEM = ("sqlite_", "pg_", "information_schema.", "pragma_", "alembic_version")
_CHANGES = (exp.Update, exp.Delete, exp.Insert)
#: With the column on the left: whether the value is a lower bound, and whether it is itself inside.
_ENDS: dict[type, tuple[bool, bool]] = {
    exp.GT: (True, False),
    exp.GTE: (True, True),
    exp.LT: (False, False),
    exp.LTE: (False, True),
}
_Pin = tuple[exp.Column, tuple[int, ...]]


@functools.lru_cache(maxsize=4096)
def parse(text: str, dialect: str) -> Statement | None:
    """None if it is not understood."""
    if text[:8].lower() == "replace ":
        text = "INSERT OR " + text
    logger = logging.getLogger("sqlglot")
    was_disabled, logger.disabled = logger.disabled, True  # It warns of whatever it passes over.
    try:
        return _statement(sqlglot.parse_one(text, dialect=dialect))
    except Exception:  # Text that is cut short or odd gives errors of many types, and trees with parts missing.
        return None
    finally:
        logger.disabled = was_disabled


def _statement(tree: exp.Expr) -> Statement | None:
    if isinstance(tree, exp.Create):
        return Statement(definition=_definition(tree))
    if isinstance(tree, exp.Merge):
        return Statement(tuple(_merged(tree)), partial=True)
    if isinstance(tree, exp.Command) or (isinstance(tree, exp.Update) and not tree.expressions):
        return None
    local = {one.alias.lower() for one in tree.find_all(exp.CTE)}
    uses = (use for use in _uses(tree) if use.table and use.table not in local and not use.table.startswith(_SYSTEM))
    return Statement(tuple(uses), tuple(_lock_calls(tree)))


def _name(table: exp.Expr | None) -> str:
    if not isinstance(table, exp.Table):
        return ""
    return f"{table.db}.{table.name}".lower().removeprefix("main.").removeprefix("temp.").lstrip(".")


def _uses(tree: exp.Expr) -> Iterator[Use]:
    if isinstance(tree, exp.TruncateTable) or (isinstance(tree, exp.Drop) and tree.args.get("kind") == "TABLE"):
        yield from (Use(Action.DELETE, _name(table)) for table in tree.find_all(exp.Table))
    changes = [_change(node) for node in tree.find_all(*_CHANGES)]
    changed = {use.table for use in changes}
    for select in tree.find_all(exp.Select):
        # What a statement reads of the table that it changes is part of the change.
        yield from (use for use in _reads(select) if use.table not in changed)
    yield from changes


def _reads(select: exp.Select) -> Iterator[Use]:
    sources = [one.this for one in select.iter_expressions() if isinstance(one, exp.From | exp.Join)]
    locks = select.args.get("locks") or ()
    for table in (one for one in sources if isinstance(one, exp.Table)):
        own = ("", table.alias_or_name.lower())
        pins, exact = _pins(select, own)
        columns = {one.name.lower() for one in select.find_all(exp.Column) if one.table.lower() in own}
        everything = "*" in columns or any(isinstance(one, exp.Star) for one in select.expressions)
        fields = frozenset(() if everything else columns or ["rowid"])
        use = Use(Action.READ, _name(table), pins, exact and len(sources) == 1, fields, locks=bool(locks))
        if select.args.get("limit") and select.parent is None:
            use = _limited(use, select, own, is_joined=len(sources) > 1)
        yield replace(use, skips=any(one.args.get("wait") is False for one in locks))


def _limited(use: Use, select: exp.Select, own: tuple[str, ...], *, is_joined: bool) -> Use:
    """In a join, a key may come out as another table's column, and what a `*` names may be another table's."""
    where, outputs = select.args.get("where"), tuple(_output(one.unalias(), own) for one in select.expressions)
    shown = use.fields if is_joined or select.is_star else _fields_in(select.expressions, own) | {""}
    if select.is_star:
        outputs = ("",) if is_joined and outputs != ("*",) else ()
    return replace(use, limited=True, tested=_fields_in([where] if where else [], own), shown=shown, outputs=outputs)


def _output(node: exp.Expr, own: tuple[str, ...]) -> str:
    return node.name.lower() if isinstance(node, exp.Column) and node.table.lower() in own else ""


def _fields_in(nodes: list[exp.Expr], own: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_output(one, own) for node in nodes for one in node.find_all(exp.Column)) - {""}


def _change(node: exp.Expr) -> Use:
    if isinstance(node, exp.Insert):
        return _insert(node)
    table = node.this
    pins, exact = _pins(node, ("", table.alias_or_name.lower()) if table else ())
    if isinstance(node, exp.Delete):
        return Use(Action.DELETE, _name(table), pins, exact, bounds=_bounds(node))
    use = _assigning(Use(Action.UPDATE, _name(table), pins, exact), node)
    # The columns that it tests and sets say on what condition it writes, and not which row.
    tested = {column for column in pins if column in use.fields and column != "id"}
    return replace(use, pins={key: one for key, one in pins.items() if key not in tested}, exact=exact and not tested)


def _merged(merge: exp.Merge) -> Iterator[Use]:
    """It changes rows that it does not name. A branch with a condition of its own may be a check of a version."""
    for when in merge.find_all(exp.When):
        action, table = when.args["then"], _name(merge.this)
        if not table or when.args.get("condition"):
            continue
        if isinstance(action, exp.Update):
            yield _assigning(Use(Action.UPDATE, table, exact=False), action)
        elif action.name.lower() == "delete":
            yield Use(Action.DELETE, table, exact=False)


def _assigning(use: Use, node: exp.Expr) -> Use:
    fields, computed, sets = set(), set(), Pins()
    for assignment in (one for one in node.expressions if isinstance(one, exp.EQ)):
        targets = {one.name.lower() for one in assignment.this.find_all(exp.Identifier)}
        fields |= targets
        if (slot := _slot(assignment.expression)) is not None:
            sets |= dict.fromkeys(targets, (slot,))
        if any(one.table.lower() != "excluded" for one in assignment.expression.find_all(exp.Column)):
            computed |= targets
    where = node.args.get("where")
    # `balance >= amount` lets a stale balance through, so it is no check of what was read.
    tested = (
        {one.name.lower() for one in where.find_all(exp.Column) if type(one.parent) is not exp.GTE} if where else set()
    )
    conditional = not tested.isdisjoint((fields - {"id"}) | {"xmin"})
    return replace(use, fields=frozenset(fields), sets=sets, computed=frozenset(computed), conditional=conditional)


def _insert(node: exp.Insert) -> Use:
    target, source, conflict = node.this, node.expression, node.args.get("conflict")
    table = target.this if isinstance(target, exp.Schema) else target
    named = target.expressions if isinstance(target, exp.Schema) else getattr(table.args.get("alias"), "columns", ())
    rows = [tuple(map(_slot, row.expressions)) for row in source.expressions] if isinstance(source, exp.Values) else []
    use = Use(Action.INSERT, _name(table), columns=tuple(one.name.lower() for one in named), values=tuple(rows))
    alternative = str(node.args.get("alternative")).lower()
    if conflict is not None and conflict.expressions:
        keys = (column for key in conflict.args.get("conflict_keys") or () for column in key.find_all(exp.Identifier))
        return _assigning(replace(use, action=Action.UPSERT, key=tuple(one.name.lower() for one in keys)), conflict)
    if alternative == "replace":
        return replace(use, action=Action.UPSERT)
    if_absent = conflict is not None or alternative == "ignore" or (source and source.find(exp.Exists)) is not None
    return replace(use, conditional=if_absent)


def _pins(node: exp.Expr, own: tuple[str, ...]) -> tuple[Pins, bool]:
    """The columns that the statement holds to given values, and whether it has no other condition."""
    where = node.args.get("where")
    pins, exact, waiting = {}, True, [where.this] if where else []
    # Beside another condition, which may tell the rows apart, an OR is as often of kinds or states as of keys.
    read = _either if where and isinstance(where.this.unnest(), exp.Or) else _pin
    while waiting:
        condition = waiting.pop().unnest()
        if isinstance(condition, exp.And):
            waiting += [condition.right, condition.left]
        elif (pin := read(condition)) is not None and pin[0].table.lower() in own:
            pins[pin[0].name.lower()] = pin[1]
        else:
            exact = False
    return pins, exact


def _pin(condition: exp.Expr) -> _Pin | None:
    if isinstance(condition, exp.In):
        column, values = condition.this, condition.expressions
    elif isinstance(condition, exp.EQ):
        column, *values = sorted((condition.left, condition.right), key=lambda side: not isinstance(side, exp.Column))
    else:
        return None
    slots = [slot for slot in map(_slot, values) if slot is not None]
    return (column, tuple(slots)) if isinstance(column, exp.Column) and slots and len(slots) == len(values) else None


def _either(condition: exp.Expr) -> _Pin | None:
    """`id = 1 OR id = 2` is `id IN (1, 2)`."""
    choices = [_pin(one.unnest()) for one in condition.flatten()]
    pins = [one for one in choices if one is not None]
    if len(pins) < len(choices) or len({(column.table.lower(), column.name.lower()) for column, _ in pins}) != 1:
        return None
    return pins[0][0], tuple(slot for _, slots in pins for slot in slots)


def _bounds(delete: exp.Delete) -> tuple[Bound, ...]:
    if {name for name, part in delete.args.items() if part} - {"returning"} != {"this", "where"}:
        return ()
    condition = delete.args["where"].this.unnest()
    ends: list[tuple[exp.Expr, exp.Expr, type]] = []
    for one in condition.flatten() if isinstance(condition, exp.And) else [condition]:
        if isinstance(one, exp.Between) and not one.args.get("symmetric"):
            ends += [(one.this, one.args["low"], exp.GTE), (one.this, one.args["high"], exp.LTE)]
        elif type(one) in _ENDS:
            ends.append((one.this, one.expression, type(one)))
        else:
            return ()
    bounds = tuple(
        Bound(column.name.lower(), int(value.name), *_ENDS[kind])
        for column, value, kind in ends
        if isinstance(column, exp.Column) and isinstance(value, exp.Literal) and value.is_int  # Text has another order.
    )
    return bounds if len(bounds) == len(ends) else ()


def _slot(value: exp.Expr) -> int | None:
    while isinstance(value, exp.Cast | exp.Paren | exp.Any):
        value = value.this
    return int(value.name) if isinstance(value, exp.Literal) and value.name.isdecimal() else None


def _lock_calls(tree: exp.Expr) -> Iterator[LockCall]:
    for call in tree.find_all(exp.Anonymous):
        if "_advisory_" in (name := call.name.lower()):
            slots = (_slot(one) for argument in call.expressions for one in argument.find_all(exp.Literal))
            yield LockCall(name, tuple(slot for slot in slots if slot is not None))


def _definition(create: exp.Create) -> Definition | None:
    if isinstance(index := create.this, exp.Index):
        unique = tuple(one.name.lower() for one in index.find_all(exp.Column))
        return Definition(_name(index.args.get("table")), unique=(unique,))
    temporary = create.find(exp.TemporaryProperty) is not None
    if not isinstance(schema := create.this, exp.Schema):
        return Definition(_name(schema), temporary=temporary)
    columns = tuple(one.name.lower() for one in schema.expressions if isinstance(one, exp.ColumnDef | exp.Identifier))
    primary = [_constrained(one) for one in schema.find_all(exp.PrimaryKey, exp.PrimaryKeyColumnConstraint)]
    others = [_constrained(one) for one in schema.find_all(exp.UniqueColumnConstraint)]
    return Definition(_name(schema.this), columns, tuple(filter(None, primary + others)), temporary)


def _constrained(constraint: exp.Expr) -> tuple[str, ...]:
    if (column := constraint.find_ancestor(exp.ColumnDef)) is not None:
        return (column.name.lower(),)
    return tuple(one.name.lower() for one in constraint.find_all(exp.Identifier, bfs=False))
