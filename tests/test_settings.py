"""`agentsan.toml` and `[tool.agentsan]`."""

import pytest

from agentsan.analysis.rules.catalogue import RULES, STATE_RULES
from agentsan.config import settings
from agentsan.model.errors import UsageError
from agentsan.model.registry import RateLimit
from agentsan.model.rule_names import RULE_NAMES, STATE_RULE_NAMES


def test_the_rule_names_are_the_catalogues():
    assert tuple(RULES) == RULE_NAMES
    assert {rule.name for rule in STATE_RULES} == set(STATE_RULE_NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budgets]", "unknown key `budgets`; did you mean `budget`?"),
        ("budget = {tokns = 5}", "did you mean `tokens`?"),
        ('budget = {tokens = "many"}', "budget.tokens: expected a number"),
        ('[[resources]]\nid = "a"\nmax_concurency = 1', "resources[0]: unknown key `max_concurency`; did you mean"),
        ('[[resources]]\nid = "a"\nrate_limit = "fast"', "resources[0].rate_limit: expected a rate"),
        ('[[ignore]]\nrule = "race"', "give a `reason`"),
        ('[[ignore]]\nreason = "r"', "say what to ignore"),
        ('[[ignore]]\nrule = "lost_update"\nreason = "r"', "did you mean `lost-update`?"),
        ('[tools.edit]\nwrite = "{path}"', "tools.edit: unknown key `write`; did you mean `writes`?"),
        ("budget = ", "not valid TOML"),
    ],
)
def test_mistakes_name_the_file_and_the_field(tmp_path, text, message):
    (tmp_path / "agentsan.toml").write_text(text)
    with pytest.raises(UsageError) as caught:
        settings.load(str(tmp_path))
    assert "agentsan.toml: " in str(caught.value) and message in str(caught.value)


def test_pyproject_is_found_from_below_and_may_have_a_bom(tmp_path):
    text = '\ufeff[tool.agentsan.resources."api:x"]\r\nrate_limit = "60/minute"\r\n'
    (tmp_path / "pyproject.toml").write_bytes(text.encode())
    (tmp_path / "src").mkdir()
    assert settings.load(str(tmp_path / "src")).resources[0].rate_limit == RateLimit(60, 60)


def test_bad_settings_stop_the_command_before_the_program_starts(workspace):
    workspace.write("agentsan.toml", "budgt = 1")
    done = workspace.agentsan("run", workspace.write("app.py", "print('ran')"))
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize(
    ("entry", "left"),
    [
        ('rule = "race"', []),
        ('rule = "lost-update"', ["race cache/a"]),
        ('resource = "cache/**"', ["race f"]),
        ('module = "app"', []),
        ('module = "application"', ["race cache/a"]),
    ],
)
def test_ignoring(workspace, entry, left):
    workspace.write("agentsan.toml", f'[[ignore]]\n{entry}\nreason = "only a cache"')
    result = workspace.run("os.mkdir('cache'); together(*[lambda: (write('cache/a'), write())] * 2)")
    assert (result.summary, result.status) == (left, 66 if left else 0)
    assert [one["reason"] for one in result.run["ignored"]] == ["only a cache"] * (left != ["race cache/a"])


LOCKED = """
    lock = threading.Lock()
    def work():
        with lock: write()
    together(work, work)
"""


@pytest.mark.parametrize(("registered", "expected"), [("other", ["unregistered-resource f"]), ("f", [])])
def test_the_registry_must_list_what_is_shared(workspace, registered, expected):
    workspace.write("agentsan.toml", f'resources = ["{registered}"]')
    assert workspace.judge(LOCKED) == expected


def test_writes_to_a_commutative_resource_do_not_race(workspace):
    workspace.write("agentsan.toml", "resources.f.commutative = true")
    assert workspace.judge("together(write, write)") == []
    assert workspace.judge("together(write, read)") == ["race f"]


def test_a_librarys_tool_is_described_without_touching_it(workspace):
    workspace.write("agentsan.toml", 'budget.tool_calls = 5\n[tools.set_plan]\nwrites = ["crm:{customer}"]')
    result = workspace.run("""
        from langchain_core.tools import tool
        @tool
        def set_plan(customer: int):
            '''Set a plan.'''
        together(*[lambda: set_plan.invoke({"customer": 7})] * 2)
    """)
    assert (result.summary, result.run["budget"]) == (["race crm:7"], {"tool_calls": 5})


@pytest.mark.parametrize(
    ("text", "hint"),
    [("[tool.agentsan.budget]\ntokens = 5", "that is for pyproject.toml"), ('ignore = ["race"]', "reason = ")],
)
def test_habits_from_other_tools_get_a_hint(tmp_path, text, hint):
    (tmp_path / "agentsan.toml").write_text(text)
    with pytest.raises(UsageError, match=hint):
        settings.load(str(tmp_path))


@pytest.mark.parametrize(("argument", "listed"), [("customer", False), ("custmer", True), ("optional", False)])
def test_a_misspelt_argument_in_a_declaration_is_a_blind_spot(workspace, argument, listed):
    workspace.write("agentsan.toml", f'[tools.upgrade]\nreads = ["prices"]\nwrites = ["crm:{{{argument}}}"]')
    result = workspace.run("import agentsan\n@agentsan.tool\ndef upgrade(customer): pass\nupgrade('ann')")
    assert [f"names `{argument}`, but it is given `customer`" in spot for spot in result.run["blind_spots"]] == [
        True
    ] * listed


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("set_plna", True),
        ("setPlan", True),
        ("set-plan", True),
        ("set_plan", False),
        ("get_plan", False),
        ("send", False),
    ],
)
def test_a_declaration_that_nearly_names_a_tool_is_a_blind_spot(workspace, name, listed):
    workspace.write("agentsan.toml", f'[tools.{name}]\nwrites = ["crm:plans"]')
    result = workspace.run("import agentsan\n@agentsan.tool\ndef set_plan(): pass\nset_plan(), set_plan()")
    spot = f"what set_plan touches: the settings declare [tools.{name}], and no tool of that name ran"
    assert (result.status, result.run["blind_spots"]) == (0, [spot] * listed)


@pytest.mark.parametrize(
    ("written", "used", "meant"),
    [
        ("https://api.serach.example", "https://api.search.example/v1/q", "https://api.search.example"),
        ("api.search.example", "https://api.search.example/v1/q", "https://api.search.example"),
        ("http://api.search.example/**", "https://api.search.example/v1/q", "https://api.search.example"),
        ("crm:custmers", "crm:customers/7", "crm:customers"),
        ("https://api.search.example", "https://api.search.example/v1/q", None),
        ("https://api.search.example/v2", "https://api.search.example/v1/q", None),
        ("https://api.mail.example", "https://api.search.example/v1/q", None),
        ("https://api-eu.search.example", "https://api-us.search.example/q", None),
        ("https://api.search.example/v1/users", "https://api.search.example/v1/orders", None),
        ("http://localhost:8001", "http://localhost:8002/q", None),
    ],
)
def test_a_limit_that_nearly_names_what_is_called_is_a_blind_spot(workspace, written, used, meant):
    workspace.write("agentsan.toml", f'[[resources]]\nid = "{written}"\nmax_concurrency = 2')
    result = workspace.run(f"import agentsan\nwith agentsan.access({used!r}, 'read'): pass")
    spot = f"whether calls to {meant} keep to a limit: the registry's `{written}` matches no call"
    assert (result.status, result.run["blind_spots"]) == (0, [spot] if meant else [])
