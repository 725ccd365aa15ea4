"""Records this whole process for `agentsan run`, from before its first line until after its last."""

from typing import Any

from agentsan.instrument import pythons, scopes, strands
from agentsan.instrument.children import probes as children
from agentsan.instrument.log import log, running
from agentsan.instrument.memory import watching
from agentsan.instrument.recorder import Recorder
from agentsan.instrument.sites import NOWHERE
from agentsan.model import attributes
from agentsan.model.declarations import Declarations
from agentsan.model.events import Mode, ScopeKind


def start(session: dict[str, Any]) -> None:
    labels = session["labels"]
    tools = {
        name: Declarations(tuple((Mode(mode), template) for mode, template in templates), key)
        for name, (templates, key) in session["tools"].items()
    }
    is_child = "family" in session
    log.align(session["clock"])
    recorder = Recorder(session["folder"], labels, tools)
    recorder.sink.labels[attributes.FAMILY] = session.setdefault("family", recorder.sink.process)
    recorder.speaks_for_run = not is_child
    log.salt = bytes.fromhex(session["salt"])
    log.came_late = False
    log.keeping += 1
    log.runs += 1
    recorder.export()
    recorder.probe(children=True)
    children.install(session, recorder)
    if (packages := session.get("watch")) is not None:
        watching.start(packages)
    run = scopes.Run(labels[attributes.RUN_ID], recorder, probed=True)
    whole = scopes.Scope(ScopeKind.RUN, labels[attributes.RUN_NAME], None, dict(labels), run)
    scopes.outermost.append(whole.open(site=NOWHERE, logged=False))
    strands.current().start()
    pythons.note_if_newer()
    if is_child:
        children.join_family(session, recorder)
    if session.get("steering"):
        from agentsan.instrument.steering.start import steer

        steer(session)
    running.importing += log.now()  # Our start-up is no part of the program's time.
    recorder.sink.flush()
