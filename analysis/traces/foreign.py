"""Makes order events out of spans that have none, so that the same rules apply.

Each span is a strand. It starts after whatever had ended inside its parent by then, and its parent joins it when
it ends. So two spans are unordered if they overlap, or if their ancestors that are siblings do.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import asdict

from agentsan.analysis.events import Access, AnyEvent, BlindSpot, End, Enter, Exit, Held, Join, Note, Site, Spend, Start
from agentsan.analysis.services.statements import Execution
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.traces import connections, conventions, resends
from agentsan.analysis.traces.batches import Process
from agentsan.analysis.traces.conventions import Meaning
from agentsan.analysis.traces.spans import Span
from agentsan.config.settings import Settings
from agentsan.model import attributes, patterns, spending
from agentsan.model.events import Grip, Kind, Mode, ScopeKind, Trait
from agentsan.model.services import SQL, STATEMENT, Role

_MCP_METHOD, _MCP_GREETINGS = "mcp.method.name", ("initialize", "tools/list")
_NOT_UNDERSTOOD = "what this trace did: no span has the attributes of an agent, a tool, a model, a query or a request"


@dataclass(eq=False)
class _Node:
    span: Span
    meaning: Meaning
    parent: "_Node | None" = None
    children: list["_Node"] = field(default_factory=list)
    start: int = 0
    end: int = 0
    depth: int = 0
    strand: int = 0
    last: int = 0
    scope: int = 0
    asker: int = 0  # The nearest scope that is no model call.
    grips: tuple[Held, ...] = ()
    open: bool = False
    tokens_below: bool = False
    own_tokens_below: bool = False  # Not only those of the tools and agents that it leads to.
    explained_below: bool = False  # A span inside it declares what it does, or tells more of the same call.
    queries_below: bool = False
    holds_tools: bool = False  # Google ADK's.


def as_process(spans: Sequence[Span], settings: Settings) -> Process:
    timed = [span.start for span in spans if span.start] or [0]
    epoch, end = min(timed), max(max(span.end, span.start) for span in spans)
    root = _Node(Span("", "", "", "", epoch, end, {}), Meaning(None, "", {}), start=epoch, end=end)
    nodes = _tree([_Node(span, conventions.meaning_of(span, settings)) for span in spans], root)
    _look_below(nodes)
    _drop_twins(nodes)
    _drop_mcp_transport(nodes)
    resends.mark(((node.span, node.meaning) for node in nodes), settings)
    process = Process(inferred=True, epoch=epoch, end=end, labels=_labels(root))
    if untimed := sum(not span.start or span.end < span.start for span in spans):
        process.blind_spots.append(BlindSpot(0, 0, 0, f"{untimed} span(s) lack a start or an end time", True))
    _Writer(process).write(root, nodes)
    if not any(one.kind or one.accesses or one.queries or one.unseen for one in (node.meaning for node in nodes)):
        process.blind_spots.append(BlindSpot(0, 0, 0, _NOT_UNDERSTOOD, False))
    return process


def _labels(root: _Node) -> dict[str, object]:
    if any(node.meaning.kind is ScopeKind.RUN for node in root.children):
        return {}
    first = max(root.children, key=lambda node: node.end - node.start)
    kept = (attributes.PROMPT_VERSION, attributes.MODEL, attributes.WORKSPACE)
    values = {key: first.span.values[key] for key in kept if key in first.span.values}
    return values | {attributes.RUN_NAME: first.span.values.get(attributes.RUN_NAME) or first.span.name or "trace"}


def _tree(nodes: list[_Node], root: _Node) -> list[_Node]:
    """Parents before children. A span whose parent is missing goes under the root span that it falls within."""
    by_id = {(node.span.trace_id, node.span.id): node for node in nodes}
    tops = defaultdict(list)
    for node in nodes:
        if not node.span.parent_id.strip("0"):
            tops[node.span.trace_id].append(node)
    for node in sorted(nodes, key=lambda one: (one.span.start, one.span.id)):
        span = node.span
        around = (top for top in tops[span.trace_id] if top.span.start <= span.start <= top.span.end)
        parent = by_id.get((span.trace_id, span.parent_id)) or next(around, root) if span.parent_id.strip("0") else root
        parent.children.append(node)
    placed: list[_Node] = []
    _place(root, placed)
    for node in nodes:
        if node.parent is None:  # Its line of parents is a circle.
            root.children.append(node)
            _place(root, placed)
    return placed


def _place(root: _Node, placed: list[_Node]) -> None:
    waiting = [root]
    while waiting:
        parent = waiting.pop()
        for node in parent.children:
            if node.parent is None:
                node.parent, node.depth = parent, parent.depth + 1
                node.start = max(node.span.start, parent.start)  # Clocks on two machines may disagree.
                node.end = max(node.span.end, node.start)
                placed.append(node)
                waiting.append(node)


def _look_below(nodes: list[_Node]) -> None:
    for node in reversed(nodes):
        if (parent := node.parent) is not None:
            parent.tokens_below |= node.tokens_below or spending.has_tokens(node.meaning.values)
            if node.meaning.kind not in (ScopeKind.TOOL, ScopeKind.AGENT):
                parent.own_tokens_below |= node.own_tokens_below or spending.has_tokens(node.meaning.values)
            parent.explained_below |= node.meaning.kind is ScopeKind.ACCESS or (
                node.explained_below and not node.meaning.kind
            )
            parent.holds_tools |= conventions.ADK_ARGUMENTS in node.span.values
            parent.queries_below |= node.queries_below or bool(node.meaning.queries)
            if node.meaning.kind is parent.meaning.kind is ScopeKind.TOOL and node.meaning.name == parent.meaning.name:
                node.meaning.values[attributes.SAME_CALL] = True  # Two instrumentations saw one call.
                parent.explained_below |= node.explained_below or bool(node.meaning.accesses)


def _is_model_call(node: _Node) -> bool:
    """As opposed to a total. Google ADK keeps a call's span open over the tools and agents that its reply asks for."""
    below = node.own_tokens_below if node.holds_tools else node.tokens_below
    return spending.has_tokens(node.meaning.values) and not below


def _drop_twins(nodes: list[_Node]) -> None:
    """Two instrumentations may each give one model call a span, side by side. The reply's id shows it."""
    latest: dict[object, _Node] = {}
    for node in sorted(nodes, key=lambda one: one.start):
        if node.meaning.kind is ScopeKind.MODEL and (reply := node.span.values.get(attributes.RESPONSE_ID)):
            twin = latest.setdefault((node.parent, str(reply)), node)
            if twin is not node and node.start < twin.end and spending.has_tokens(twin.meaning.values):
                node.meaning.values[attributes.NOT_A_MODEL_CALL] = True


def _drop_mcp_transport(nodes: list[_Node]) -> None:
    """At an MCP server's URL, a GET opens one session's stream, and a DELETE ends that session."""
    requests = [node for node in nodes if node.meaning.kind is ScopeKind.REQUEST]
    # A tool's own requests may lie under the server's span for the call, so only the handshake shows the URL.
    greetings = (
        node for node in requests if node.parent and node.parent.span.values.get(_MCP_METHOD) in _MCP_GREETINGS
    )
    endpoints = {node.meaning.values.get(attributes.URL) for node in greetings}
    for node in requests:
        if node.meaning.values.get(attributes.URL) in endpoints:
            node.meaning.accesses = [one for one in node.meaning.accesses if one[0] is Mode.EFFECT]


class _Writer:
    def __init__(self, process: Process) -> None:
        self._process, self._next = process, count(1).__next__
        self._events: list[AnyEvent] = []
        self._statements: list[tuple[Note, Execution]] = []

    def write(self, root: _Node, nodes: list[_Node]) -> None:
        self._start(root, None, 0)
        # At one instant, spans that have run end first; one of no length ends only after it has started.
        moments = [(node.start, 1, node.depth, index) for index, node in enumerate(nodes)]
        moments += [
            (node.end, 0 if node.end > node.start else 2, -node.depth, index) for index, node in enumerate(nodes)
        ]
        for time, phase, _, index in sorted(moments):
            node, micros = nodes[index], (time - self._process.epoch) // 1000
            above = node.parent
            while above is not None and not above.open:
                above = above.parent
            if phase == 1:
                self._start(node, above, micros)
            else:
                self._end(node, above or root, micros)
        connections.assign(root)
        for note, execution in self._statements:
            note.values = asdict(execution)
        self._process.stretches.append(Stretch(self._events))

    def _add(self, node: _Node, event: AnyEvent) -> None:
        self._events.append(event)
        node.last = event.id

    def _start(self, node: _Node, above: _Node | None, time: int) -> None:
        meaning, parent = node.meaning, node.parent
        node.strand, node.open, node.scope = self._next(), True, parent.scope if parent else 0
        if parent and parent.holds_tools and meaning.kind is ScopeKind.AGENT:  # Handed over to, by a model's reply.
            node.scope = parent.asker
        after, starter = (above.last, above.strand) if above else (0, 0)
        start = Start(node.strand, node.strand, time, Site(), Kind.JOB, after, starter, meaning.name, node.scope)
        self._process.starts[start.id] = start
        self._add(node, start)
        lent = tuple((lock, hold, Grip.LENT) for lock, hold, _ in parent.grips) if parent else ()
        node.grips = lent + tuple((lock, node.strand, 0) for lock in meaning.locks)
        if meaning.kind is None and _is_model_call(node):
            meaning.kind = ScopeKind.MODEL
        if meaning.kind is not None:
            enter = Enter(
                self._next(), node.strand, time, meaning.site, meaning.kind, meaning.name, node.scope, meaning.values
            )
            node.scope = enter.id
            self._add(node, enter)
        node.asker = parent.asker if parent and meaning.kind in (None, ScopeKind.MODEL) else node.scope
        self._act(node, time)

    def _act(self, node: _Node, time: int) -> None:
        meaning = node.meaning
        for mode, pattern, wide in meaning.accesses:
            glob = patterns.is_glob(pattern)
            resource, traits = pattern if glob else patterns.unescape(pattern), wide * Trait.WIDE | glob * Trait.GLOB
            self._access(node, time, mode, resource, traits | meaning.traits | Trait.DECLARED, meaning.detail)
        for execution, on_rows in meaning.queries:
            logged = self._access(node, time, Mode.READ, SQL, 0, Role.PENDING) if on_rows else 0
            self._add(
                node, note := Note(self._next(), node.strand, time, meaning.site, STATEMENT, logged, node.scope, {})
            )
            self._statements.append((note, execution))
        amounts = attributes.numbers_under(attributes.SPEND_PREFIX, meaning.values)
        if meaning.kind is not ScopeKind.MODEL and not node.tokens_below:  # An agent's totals, with no calls to show.
            amounts = spending.of_model_call(meaning.values, priced=True) | spending.with_total(amounts)
        if amounts:
            self._add(
                node, Spend(self._next(), node.strand, time, meaning.site, node.scope, spending.with_total(amounts))
            )
        if meaning.unseen and not node.explained_below:
            self._process.blind_spots.append(BlindSpot(0, 0, time, meaning.unseen, False))

    def _access(self, node: _Node, time: int, mode: Mode, resource: str, traits: int, detail: str) -> int:
        fields = node.meaning.site, mode, resource, traits, 0, 0, node.grips, detail, node.scope
        self._add(node, Access(self._next(), node.strand, time, *fields))
        return node.last

    def _end(self, node: _Node, above: _Node, time: int) -> None:
        if node.meaning.kind is not None:
            self._add(node, Exit(self._next(), node.strand, time, node.scope, {}))
        self._add(node, End(self._next(), node.strand, time))
        node.open = False
        self._add(above, Join(self._next(), above.strand, time, node.last, max(time - 1, 0)))
