"""A trace that a release wrote must open, whole, in every later one. These files are never regenerated."""

from pathlib import Path

FORMATS = Path(__file__).with_name("formats")


def test_format_1(workspace):
    result = workspace.report("analyze", FORMATS / "trace-1.otlp.jsonl")
    assert {one["fingerprint"]: one["rule"] for one in result.findings} == {
        "4010846e4661711a": "undeclared-access",
        "fbff16619cd99e53": "undeclared-access",
        "1145066af3f58016": "lost-update",
        "2c1b23e3be2cb1ba": "budget-amplification",
    }
    assert [result.run[key] for key in ("name", "prompt_version", "losses")] == ["nightly", "v7", []]
    assert result.run["usage"] == {"input_tokens": 120, "output_tokens": 0, "model_calls": 0, "tool_calls": 2}
    assert result.run["blind_spots"][0].startswith("child process")
