"""How fast is another producer's trace analysed, and is that linear? It has no events: each span is interpreted."""

import gc
import json
import sys
import time

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files, spans
from agentsan.model import attributes, otlp

SMALL, LARGE, LIMIT, REPEATS, WIDTH = 2_000, 20_000, 12, 3, 50
CHAT = {attributes.OPERATION: "chat", attributes.REQUEST_MODEL: "gpt-4o", attributes.INPUT_TOKENS: 5}


def agent(number):
    """It asks a model, and then writes a file that an agent of the wave before it wrote."""
    arguments = {"gen_ai.tool.call.arguments": json.dumps({"path": f"{number % WIDTH}.txt"})}
    first, start = 2 + 3 * number, 1000 + 1000 * (number // WIDTH)
    yield otlp.Span("agent", 1, first, 1, start, start + 900, {attributes.OPERATION: "invoke_agent"})
    yield otlp.Span("chat", 1, first + 1, first, start + 100, start + 200, CHAT | {attributes.OUTPUT_TOKENS: number})
    yield otlp.Span(
        "write", 1, first + 2, first, start + 300, start + 400, {attributes.TOOL_NAME: "write_file"} | arguments
    )


def seconds(job):
    gc.collect()
    began = time.process_time()
    job()
    return time.process_time() - began


def measure(agents):
    """Spans a second: analysed, and only decoded."""
    root = otlp.Span("run", 1, 1, 0, 1, 2000 + 1000 * agents, {})
    data = otlp.line([root, *(span for number in range(agents) for span in agent(number))], {})
    (run,) = analyse([files.parse("trace", data)]).runs
    assert not run.findings and run.usage.tool_calls == run.usage.model_calls == agents
    jobs = lambda: analyse([files.parse("trace", data)]), lambda: spans.from_json(data)
    return [3 * agents / min(seconds(job) for _ in range(REPEATS)) for job in jobs]


def main():
    gc.disable()  # As the command does.
    (small, _), (large, decoded) = measure(SMALL), measure(LARGE)
    slower = small / large * LARGE / SMALL
    print("| Spans | Spans a second | Decoding alone | Time for ten times the spans |\n|---|---|---|---|")
    print(f"| {3 * LARGE:,} | {round(large, -3):,.0f} | {round(decoded, -3):,.0f} | {slower:.1f} |")
    return 0 if slower <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
