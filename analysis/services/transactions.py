"""Follows one connection's transactions: the locks that they hold, and what a rollback undoes."""

import re
from dataclasses import dataclass, field

from agentsan.analysis.events import Access, Held
from agentsan.analysis.services.statements import Execution

_LEVEL = re.compile(r"isolation level (\w+)")
#: A transaction that changes thousands of rows is not using each as a lock.
_MOST_LOCKS = 8


@dataclass(slots=True)
class Transaction:
    id: int
    owner: int  # Whoever else uses the connection meanwhile gets nothing from it.
    isolation: str
    locks: list[Held] = field(default_factory=list)
    locked: set[str] = field(default_factory=set)  # The rows and tables that nobody else can change now.
    #: By table, what it has read that cannot change unnoticed: a row or "" for a search, and the fields.
    secured: dict[str, dict[str, list[frozenset[str]]]] = field(default_factory=dict)
    accesses: list[Access] = field(default_factory=list)
    savepoints: list[tuple[str, int]] = field(default_factory=list)
    has_read: bool = False
    aborted: bool = False

    def lock(self, name: str, hold: int, bits: int = 0) -> None:
        self.locked.add(name)
        if len(self.locks) < _MOST_LOCKS and all(name != held[0] for held in self.locks):
            self.locks.append((name, hold, bits))


class Session:
    def __init__(self) -> None:
        self.transaction: Transaction | None = None
        self.locks: list[tuple[int, Held]] = []  # Those that outlast transactions, each with its owner.
        self.undone: list[Access] = []
        self.ended: list[Transaction] = []

    def before(self, execution: Execution, event: int, actor: int) -> None:
        """Drivers begin transactions by themselves, which shows only in that one is open afterwards."""
        text = execution.text.lower()
        verb = text.partition(" ")[0]
        begins = verb in ("begin", "start") and not execution.failed
        if self.transaction is None and (begins or (execution.open and verb not in ("commit", "rollback"))):
            isolation = execution.isolation or execution.default_isolation
            self.transaction = Transaction(event, actor, "serializable" if execution.dialect == "sqlite" else isolation)
        if self.transaction and verb in ("begin", "start", "set") and (level := _LEVEL.search(text)):
            self.transaction.isolation = level[1]

    def after(self, execution: Execution) -> None:
        words = execution.text.lower().split() or [""]
        if words[0] == "close" and not execution.failed:
            self.locks.clear()
        if (transaction := self.transaction) is None:
            return
        if execution.failed:
            transaction.aborted = execution.aborted
            if execution.open is False:
                self._end(transaction, kept=False)
        elif words[0] == "savepoint":
            transaction.savepoints.append((words[-1], len(transaction.accesses)))
        elif words[0] == "release" or (words[0] == "rollback" and "to" in words):
            self._return_to(transaction, words[-1], undo=words[0] == "rollback")
        elif words[0] in ("rollback", "abort", "close", "commit", "end"):
            self._end(transaction, kept=words[0] in ("commit", "end") and not transaction.aborted)
        if self.transaction is not None and execution.open is False:
            self._end(transaction, kept=not transaction.aborted)

    def _return_to(self, transaction: Transaction, name: str, *, undo: bool) -> None:
        places = [place for place, (one, _) in enumerate(transaction.savepoints) if one == name]
        length = transaction.savepoints[places[-1]][1] if places else 0
        del transaction.savepoints[places[-1] + undo if places else 0 :]
        if undo:
            self.undone += transaction.accesses[length:]
            del transaction.accesses[length:]
            transaction.aborted = False

    def _end(self, transaction: Transaction, *, kept: bool) -> None:
        self.transaction = None
        if kept:
            self.ended.append(transaction)
        else:
            self.undone += transaction.accesses
