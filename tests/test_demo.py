import json
import socket
import struct
import threading
import urllib.request

from agentsan.dashboard import sentences, snapshot, trends
from agentsan.dashboard.selection import Filters, select
from agentsan.demo import scripted_models


def test_the_demo_plants_a_regression_that_the_dashboard_names(workspace):
    workspace.write("agentsan.toml", "not settings that the demo may read")
    done = workspace.agentsan("demo", "--runs", 48)
    assert done.returncode == 0, done.stderr
    assert "48/48" in done.stderr
    assert done.stdout.split()[-2:] == ["agentsan", "dashboard"]
    assert [path.name for path in workspace.path.iterdir()] == ["agentsan.toml"]

    whole = snapshot.read(str(workspace.store))
    assert len(whole.proposals) == 48
    assert len(whole.runs) == sum(one.failure != "rejected" for one in whole.proposals)
    assert len(whole.waiting) == 2
    assert set(whole.findings.query("rule == 'lost-update'")["prompt_version"]) == {"v8"}
    said = sentences.of_verdict(trends.summarise(select(whole, Filters())).verdict)
    assert any("rose" in one and "with prompt v8, on both models" in one for one in said), said


def test_too_few_runs_are_bad_usage(workspace):
    done = workspace.agentsan("demo", "--runs", 1)
    assert (done.returncode, "--runs 1" in done.stderr, workspace.store.exists()) == (2, True, False)


def test_a_client_that_hangs_up_draws_no_traceback(capfd):
    body = json.dumps({"model": "m", "messages": [{"content": "prompt"}, {"content": "plan it"}]})
    with scripted_models.serving() as url:
        before = set(threading.enumerate())
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets it.
            client.sendall(f"POST / HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert urllib.request.urlopen(url, body.encode()).status == 200
        for handler in set(threading.enumerate()) - before:
            handler.join()
    assert capfd.readouterr().err == ""
