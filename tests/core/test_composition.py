import json
import sys

import pluggy
import pytest
from click.testing import CliRunner
from support import ROOT, exchange, prose, user

from token_optimizer import Agent, ConfigError, Host, ToolResult, hookimpl, mount
from token_optimizer.cli import main
from token_optimizer.settings import Settings
from token_optimizer.values.surface import Surface

ROW = "- id: dsh-token-optimizer\n  config:\n"
ENGINE = "token_optimizer.plugins.compaction:Engine"


@pytest.fixture
def patch(tmp_path):
    def write(content, name="my.patch.yml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Puts a module on the path, as an installed package with entry points if any are given."""

    def install(name, source, entry_points=""):
        (tmp_path / f"{name}.py").write_text(f"from token_optimizer import *\n{source}")
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[token_optimizer]\n{entry_points}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, name, raising=False)

    return install


def test_built_in_defaults_equal_the_shipped_values(home):
    assert dict(Host.load().settings) == dict(Settings.of({}, home))


def test_later_layers_replace_config_whole(patch, home):
    home.mkdir()
    (home / "cordis.patch.yml").write_text(ROW + "    smallResultChars: 50\n    ageing: false\n")
    assert Host.load().settings["smallResultChars"] == 50
    settings = Host.load([patch(ROW + "    compaction: false\n")]).settings
    assert [settings[key] for key in ("smallResultChars", "ageing", "compaction")] == [
        1200,
        True,
        False,
    ]


def test_in_dshs_home_only_our_row_is_read(tmp_path, monkeypatch):
    monkeypatch.delenv("TOKEN_OPTIMIZER_HOME")
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    theirs = "- id: llm-deepseek\n  disabled: !!js process.env.X\n"
    (tmp_path / "cordis.patch.yml").write_text(theirs + ROW + "    profile: classic\n")
    settings = Host.load().settings
    assert settings["profile"] == "classic"
    assert settings["archiveRoot"] == str(tmp_path / "token-optimizer-spill")


def test_compaction_false_leaves_no_listener_but_keeps_the_rest(load):
    host = load(compaction=False)
    assert not host.hook.agent_pressure.get_hookimpls()
    assert not host.hook.agent_overflow.get_hookimpls()
    assert host.session("s").handles("retrieve_spill")
    assert load().hook.agent_pressure.get_hookimpls()


@pytest.mark.parametrize(
    ("config", "profile"),
    [
        ({"previewChars": 500}, "classic"),
        ({"largeResultChars": 9000}, "classic"),
        ({"previewChars": 1000, "smallResultChars": 10}, "lean"),
        ({"previewChars": 500, "profile": "lean"}, "lean"),
    ],
)
def test_a_patch_written_for_the_classic_policy_gets_it(load, config, profile):
    assert load(**config).settings["profile"] == profile


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ROW + "    compation: false\n", ["dsh-token-optimizer", "compation", "'compaction'"]),
        (ROW + "    previewChars: many\n", ["dsh-token-optimizer", "previewChars", "integer"]),
        (ROW + "    previewChars: true\n", ["previewChars", "integer"]),
        (ROW + f"    previewChars: {2**53}\n", ["previewChars", "2^53"]),
        (ROW + "    largeResultChars: 1200\n", ["largeResultChars", "smallResultChars"]),
        (ROW + "    profile: clasic\n", ["profile", "did you mean 'classic'"]),
        (ROW + "    archiveRoot: ' '\n", ["archiveRoot", "blank"]),
        (ROW + "    prices: {inptu: 1}\n", ["prices.inptu", "'input'"]),
        (ROW + "    tokenizer: gone.json\n", ["tokenizer", "does not exist"]),
        (ROW + "    retainRatio: 0.7\n", ["retainRatio", "thresholdRatio"]),
        (ROW + "    retainRatio: 0.1\n    retainTokens: 5\n", ["retainTokens"]),
        (ROW + "    summarizationModel: m\n", ["summarizationProvider"]),
        (ROW + "    modelPolicies: [{provider: a}]\n", ["modelPolicies[0].model", "missing"]),
        (ROW + "    modelPolicies: [&p {provider: a, model: b}, *p]\n", ["[1]", "repeats"]),
        (ROW + "    auto: true\n    auto: false\n", ["line 4", "twice"]),
        (ROW + "    archiveRoot: !!js process.exit(1)\n", ["line 3", "dshHomePath"]),
        (ROW + "    auto: !!python/object/apply:os.getcwd []\n", ["line 3", "tag"]),
        (ROW + "    maxTokens: !!int x\n", ["type"]),
        ("- id: dsh-token-optimiser\n", ["did you mean 'dsh-token-optimizer'"]),
        ("- id: archive\n  disabeld: true\n", ["archive", "'disabled'"]),
        ("- id: archive\n  name: other\n", ["archive", "check"]),
        ("- id: archive\n  config: {archiveRoot: x}\n", ["archiveRoot", "dsh-token-optimizer"]),
        ("- id: archive\n  insert: []\n", ["archive", "group"]),
        (f"- insert: [{{id: two, name: '{ENGINE}'}}]", ["two", "second provider", "'compaction'"]),
        ("- insert: [{id: x, name: no.such.module}]", ["'x'", "cannot be imported"]),
        ("- insert: [{id: archive, name: json}]", ["archive", "taken"]),
        ("- insert: [{id: x, name: json, inject: [cache]}]", ["'cache'", "no row provides"]),
        ("id: dsh-token-optimizer\n", ["is a list"]),
        ("- just words\n", ["mapping"]),
        ("- id: [\n", ["line 2"]),
        (b"- id: \xff\n", ["UTF-8"]),
        pytest.param("#" * 300_000, ["limit"], id="large"),
        pytest.param("[" * 600, ["limit"], id="deep"),
        ("- &a [*a]", ["limit"]),
        pytest.param(
            "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            ["limit", "aliases"],
            id="alias-bomb",
        ),
    ],
)
def test_a_bad_patch_fails_with_one_clear_line(patch, content, words):
    result = CliRunner().invoke(main, ["config", "--patch", str(patch(content))])
    assert isinstance(result.exception, SystemExit) and result.exit_code == 1
    assert len(result.stderr.splitlines()) == 1
    for word in ["my.patch.yml", *words]:
        assert word in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        ROW + "    profile: off\n    prices: {input: 1e-05}\n",
        ("\ufeff\r\n" + ROW + "\n    profile: OFF \n    prices: {input: .00001}\n").replace(
            "\n", "\r\n"
        ),
        (ROW + "    profile: 'off'\n    prices: {input: 0.00001}").encode("utf-16"),
        '[{"id": "dsh-token-optimizer", "config": {"profile": "off", "prices": {"input": 1e-05}}}]',
    ],
)
def test_a_patch_reads_the_same_however_it_was_saved(patch, content):
    settings = Host.load([patch(content)]).settings
    assert (settings["profile"], settings["prices"]) == ("off", {"input": 0.00001})


def test_the_preset_swaps_the_engine_inside_an_isolated_group(patch):
    preset = ROOT / "preset-cordis.yml"
    half = patch("- id: preset-engine\n  config: {thresholdRatio: 0.5}\n")
    host = Host.load([preset, half])
    agent = host.session("s", context_window=1000).agent
    assert host.hook.agent_limits(agent=agent).threshold == 500
    Host.load([preset, [{"id": "compaction", "disabled": False}]])
    second = [{"id": "compaction-preset", "insert": [{"id": "again", "name": ENGINE}]}]
    with pytest.raises(ConfigError, match="second provider"):
        Host.load([preset, second])


def test_an_installed_package_mounts_itself_and_can_be_disabled(package, load):
    source = "@hookimpl\ndef tools_post_execute(result):\n    return Decision(content='hidden')"
    package("redactor", source, "redactor = redactor")
    history = [user(), *exchange("c", "secret")]
    assert load().session("on").prepare(history)[-1]["content"] == "hidden"
    assert load({"id": "redactor", "disabled": True}).session("off").prepare(history) == history


def test_a_failed_mount_leaves_nothing_on_the_callers_manager(package):
    package("misspelt", "@hookimpl\ndef agent_presure(step): ...")
    manager = pluggy.PluginManager("token_optimizer")
    with pytest.raises(ConfigError, match="did you mean 'agent_pressure'"):
        mount([[{"insert": [{"id": "bad", "name": "misspelt"}]}]], manager)
    assert not manager.get_plugins()


def test_a_host_of_your_own_needs_no_session(patch, home):
    class Store:
        @hookimpl
        def spill_store_save(self, content):
            self.content = content

    manager = pluggy.PluginManager("token_optimizer")
    manager.register(store := Store())
    context = mount([patch(ROW + "    profile: classic\n")], manager)
    agent, text = Agent("mine", context.settings), prose(1, 20_000)
    decision = manager.hook.tools_post_execute(
        agent=agent, result=ToolResult(text), surface=Surface()
    )
    assert len(decision.content) < 1400
    assert (
        manager.hook.archive_load(agent=agent, spill_id=decision.spill).text
        == store.content
        == text
    )
    assert not (home / "token-optimizer").exists()


@pytest.mark.parametrize("row", ["dsh-token-optimizer", "retrieval"])
def test_without_settings_or_retrieval_nothing_more_is_cut(load, row):
    history = [user(), *exchange("c", "line\n" * 9000)]
    assert load().session("on").prepare(history) != history
    off = load({"id": row, "disabled": True})
    assert off.session("off", context_window=2000).prepare(history) == history


def test_config_says_where_each_value_came_from(patch):
    path = str(
        patch(ROW + "    profile: lean\n    previewChars: 9\n- {id: audit, disabled: true}\n")
    )
    report = json.loads(CliRunner().invoke(main, ["config", "--json", "--patch", path]).stdout)
    rows = {row["id"]: row for row in report["rows"]}
    values = rows["dsh-token-optimizer"]["config"]
    assert values["previewChars"] == {"value": 9, "source": path, "active": False}
    assert values["smallResultChars"] == {"value": 1200, "source": "default", "active": True}
    assert (rows["audit"]["source"], rows["audit"]["disabledBy"]) == ("cordis.patch.yml", path)
    assert "inactive" in CliRunner().invoke(main, ["config", "--patch", path]).stdout
