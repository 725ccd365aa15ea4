"""Searches everything that a run left behind for a secret."""


def files_holding(workspace, secret):
    left = [path for path in workspace.store.rglob("*") if path.is_file()] + [workspace.root / "report.json"]
    assert any(path.name.endswith(".otlp.jsonl") for path in left)
    return [path.name for path in left if secret.encode() in path.read_bytes()]
