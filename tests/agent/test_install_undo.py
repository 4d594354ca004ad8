"""`install` and `--uninstall` change only what `install` wrote."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from workspace import HAYFORK, obey_permissions

from hayfork import HayforkError, index_conversations
from hayfork.agent.install import changes, receipts
from hayfork.agent.install.agents import AGENTS, server_command
from hayfork.commands.install import run

PROGRAM, *ARGS = server_command()
RELEASED = Path(__file__).with_name("released")  # what those releases wrote


@pytest.fixture
def install(capsys, monkeypatch, home):
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(home / ".local/bin"), prepend=os.pathsep)

    def printed(*words):
        assert run(["install", *words]) == 0
        return capsys.readouterr().out

    return printed


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def snapshot(home):
    return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}


def edit_entry(path, **members):
    settings = json.loads(path.read_text())
    settings["mcpServers"]["hayfork"] |= members
    path.write_text(json.dumps(settings))
    return settings["mcpServers"]["hayfork"]


@pytest.mark.parametrize(
    ("json_text", "toml_text"),
    [
        ("", ""),
        ("{}", "\n"),
        ("\ufeff{ }\r\n\r\n", "\ufeffa = 1"),
        ("// nothing yet", "# nothing yet"),
        ('{"TABLE": {}, "env": {}}', "[mcp_servers]"),
        ('{\n  "TABLE": {\n  },\n  "env": {\n\n  }\n}', "mcp_servers = {}\n"),
        ('{"TABLE":{"a":{}} /* b */ }', 'mcp_servers = {a={command="x"}}'),
    ],
)
def test_every_byte_is_restored(install, home, json_text, toml_text):
    for agent in (make() for make in AGENTS.values()):
        text = toml_text if agent.config.suffix == ".toml" else json_text
        put(agent.config, text.replace("TABLE", agent.table))
    put(home / ".claude/settings.json", json_text)
    before = snapshot(home)
    install("rg", *AGENTS)
    installed = snapshot(home)
    install("rg", *AGENTS)
    assert snapshot(home) == installed
    for name in ("rg", *AGENTS):
        install(name, "--uninstall")
    assert snapshot(home) == before


def test_the_users_empty_table_outlasts_the_agents_own_edits(install):
    path = put(AGENTS["claude-code"]().config, '{"mcpServers": {}}')
    install("claude-code")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"starts": 2}))
    install("claude-code", "--uninstall")
    assert json.loads(path.read_text()) == {"mcpServers": {}, "starts": 2}


@pytest.mark.parametrize("added", [b"My rule.\n", b"caf\xe9\n"])
def test_an_edited_skill_is_kept(install, added):
    skill = AGENTS["cursor"]().skill
    install("cursor")
    edited = put(skill, skill.read_bytes() + added).read_bytes()
    for flags in ([], ["--uninstall"]):
        assert "has your changes" in install("cursor", *flags)
        assert skill.read_bytes() == edited


def test_an_unedited_skill_follows_an_upgrade(install, monkeypatch, home):
    install("cursor")
    monkeypatch.setattr(changes, "_skill_text", lambda: "A later skill.\n")
    install("cursor")
    assert AGENTS["cursor"]().skill.read_text() == "A later skill.\n"
    install("cursor", "--uninstall")
    assert not snapshot(home)


def test_the_users_own_entry_and_skill_are_kept(install, home):
    agent = AGENTS["cursor"]()
    put(agent.config, '{"mcpServers": {"hayfork": {"command": "uvx", "args": ["hayfork", "mcp"]}}}')
    put(agent.skill, "Mine.\n")
    before = snapshot(home)
    for flags in ([], ["--uninstall"]):
        assert "a command of your own" in install("cursor", *flags)
        assert snapshot(home) == before


@pytest.mark.parametrize("program", ["wrapper", "python3"])
def test_an_edited_command_is_kept(install, tmp_path, program):
    path = AGENTS["cursor"]().config
    install("cursor")
    entry = edit_entry(path, command=str(put(tmp_path / program, "")))
    for flags in ([], ["--uninstall"]):
        install("cursor", *flags)
        assert json.loads(path.read_text())["mcpServers"]["hayfork"] == entry


def test_the_entry_follows_another_installation(install, monkeypatch, home):
    install("cursor")
    monkeypatch.setattr(sys, "executable", "/new/bin/python")
    install("cursor")
    assert "/new/bin/python" in AGENTS["cursor"]().config.read_text()
    install("cursor", "--uninstall")
    assert not snapshot(home)


@pytest.mark.parametrize(
    "members", [{"args": [*ARGS, "--allow", "/x"]}, {"env": {"A": "1"}}, {"tools": ["grep"]}]
)
def test_additions_to_the_entry_stay_and_are_copied_at_its_removal(install, members):
    path = AGENTS["copilot-cli"]().config
    install("copilot-cli")
    edit_entry(path, **members)
    edited = path.read_bytes()
    install("copilot-cli")
    assert path.read_bytes() == edited
    said = install("copilot-cli", "--uninstall")
    [copy] = receipts.data_path("before-uninstall").iterdir()
    assert (copy.read_bytes(), str(copy) in said, path.exists()) == (edited, True, False)


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_what_a_release_wrote_is_upgraded_and_removed(install, home, release):
    agent = AGENTS["codex"]()
    for flags in (["--uninstall"], []):
        put(agent.config, (RELEASED / f"codex-{release}.toml").read_bytes()).chmod(0o600)
        put(agent.skill, (RELEASED / f"skill-{release}.txt").read_bytes())
        install("codex", *flags)
        assert any(snapshot(home).values()) == (not flags)
    entry = tomllib.loads(agent.config.read_text())["mcp_servers"]["hayfork"]
    assert entry == agent.launch | agent.defaults
    assert agent.skill.read_text() == changes._skill_text()
    install("codex", "--uninstall")
    assert not any(snapshot(home).values())


def test_an_edited_list_of_variables_is_kept(install):
    released = (RELEASED / "codex-0.1.toml").read_text()
    path = put(AGENTS["codex"]().config, released.replace('"HAYFORK_API_KEY"', '"MINE"'))
    install("codex")
    names = tomllib.loads(path.read_text())["mcp_servers"]["hayfork"]["env_vars"]
    assert ("MINE" in names, "HAYFORK_API_KEY" in names) == (True, False)


@pytest.mark.parametrize("upgrades", [False, True])
def test_a_releases_switch_of_ripgrep_is_removed(install, home, upgrades):
    entry = {"type": "stdio", "command": PROGRAM, "args": ARGS}
    put(home / ".claude.json", json.dumps({"mcpServers": {"hayfork": entry}}))
    path = put(home / ".claude/settings.json", '{"a": 1, "env": {"USE_BUILTIN_RIPGREP": "off"}}')
    if upgrades:
        install("claude-code")
    install("claude-code", "--uninstall")
    assert path.read_text() == '{"a": 1}'


@pytest.mark.parametrize("has_receipts", [True, False])
def test_the_skill_stays_for_codex(install, has_receipts):
    install("codex", "gemini-cli")
    if not has_receipts:
        receipts.data_path().unlink()
    install("gemini-cli", "--uninstall")
    assert AGENTS["codex"]().skill.exists()
    install("codex", "--uninstall")
    assert not AGENTS["codex"]().skill.exists()


def test_the_skill_stays_for_another_profile_or_a_linked_folder(install, home, monkeypatch):
    skill = AGENTS["codex"]().skill
    install("codex")
    monkeypatch.setenv("CODEX_HOME", str(home / "work"))
    install("codex")
    install("codex", "--uninstall")
    (home / ".claude").symlink_to(".agents")
    install("claude-code")
    install("claude-code", "--uninstall")
    assert skill.exists()


@pytest.mark.parametrize(("text", "message"), [("[", "damaged"), ('{"version": 2}', "newer")])
def test_receipts_that_cannot_be_read_stop_everything(install, home, text, message):
    put(receipts.data_path(), text)
    before = snapshot(home)
    with pytest.raises(HayforkError, match=message):
        install("rg", "cursor")
    assert snapshot(home) == before


def test_it_says_how_to_begin_a_conversation_store(install):
    assert "`hayfork conv index`" in install("cursor")
    index_conversations(vectors="skip")
    assert "conv index" not in install("cursor")


@pytest.mark.parametrize("own", ["", "mcp_optional_startup_grace_ms = 500\n"])
def test_codex_is_told_to_wait_for_the_tools_unless_the_user_has_chosen(install, own):
    text = f"#:schema ./schema.json\n# Mine\n{own}\n# About t\n[t]\na = 1\n"
    path = put(AGENTS["codex"]().config, text)
    install("codex")
    assert path.read_text().startswith("#:schema")
    waits = tomllib.loads(path.read_text())["mcp_optional_startup_grace_ms"]
    assert waits == (500 if own else 5000)
    put(path, path.read_text().replace("a = 1", "a = 2"))
    install("codex", "--uninstall")
    assert path.read_text() == text.replace("a = 1", "a = 2")


def test_a_comment_on_a_line_of_ours_is_copied_at_its_removal(install, home):
    install("codex")
    path = AGENTS["codex"]().config
    put(path, edited := path.read_text().replace("= 5000", "= 5000 # slow laptop"))
    assert "your additions" in install("codex", "--uninstall")
    assert edited.encode() in snapshot(home).values()


def test_gemini_is_told_to_pass_on_what_it_would_withhold(install, monkeypatch, home):
    for name in list(os.environ):
        if "PROXY" in name.upper() or name.startswith(("SSL_", "PIP_", "HF_")):
            monkeypatch.delenv(name)
    install("gemini-cli")
    path = AGENTS["gemini-cli"]().config
    edit_entry(path, env={"HAYFORK_API_KEY": "$HAYFORK_API_KEY", "MINE": "1"})
    monkeypatch.setenv("SSL_CERT_FILE", "/certificates")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hunter2@proxy.example")
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.example:3128")
    install("gemini-cli")
    named = {name: f"${name}" for name in ("HAYFORK_API_KEY", "SSL_CERT_FILE", "HTTPS_PROXY")}
    assert json.loads(path.read_text())["mcpServers"]["hayfork"]["env"] == named | {"MINE": "1"}


@pytest.mark.parametrize(
    ("agent", "variable", "value", "config"),
    [
        ("opencode", "OPENCODE_CONFIG_DIR", "work", "work/opencode.json"),
        ("opencode", "OPENCODE_CONFIG", "work.jsonc", "work.jsonc"),
        ("pi", "PI_CODING_AGENT_DIR", "work", "work/mcp.json"),
    ],
)
def test_the_profile_in_use_gets_the_entry(
    install, monkeypatch, home, agent, variable, value, config
):
    monkeypatch.setenv(variable, str(home / value))
    install(agent)
    assert '"hayfork"' in (home / config).read_text()
    assert not (home / ".config/opencode/opencode.json").exists()
    install(agent, "--uninstall")
    assert not snapshot(home)


def test_an_entry_that_all_of_opencodes_profiles_share_is_found(install, monkeypatch, home):
    install("opencode")
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(home / "work"))
    assert "already installed" in install("opencode")
    install("opencode", "--uninstall")
    assert not snapshot(home)


def test_a_read_only_file_holds_up_nothing_else(install, home):
    for path in (home / ".claude/settings.json", AGENTS["cursor"]().config):
        put(path, "{}").chmod(0o444)
    assert "settings.json is read-only" in install("rg", "claude-code")
    with pytest.raises(HayforkError, match=r"Cursor is not finished.*read-only"):
        install("cursor", "codex")
    installed = [name for name, make in AGENTS.items() if make().config.exists()]
    assert installed == ["claude-code", "codex", "cursor"]
    assert AGENTS["cursor"]().config.read_text() == "{}"


def test_uninstall_with_no_name_undoes_every_install(install, home):
    put(AGENTS["cursor"]().config, "{ damaged, and never set up")
    before = snapshot(home)
    install("rg", *(name for name in AGENTS if name != "cursor"))
    installed = snapshot(home)
    install("--uninstall", "--dry-run")
    assert snapshot(home) == installed
    assert "hayfork stop --all" in install("--uninstall")
    assert snapshot(home) == before


def test_uninstall_with_no_name_reports_only_what_it_removes(install):
    install("codex", "pi")  # Gemini CLI would read the same skill
    said = install("--uninstall")
    assert "Gemini" not in said
    assert said.count("SKILL.md") == 1


def test_uninstall_with_no_name_is_not_stopped_by_an_administrators_rg(install, home):
    install("rg", "claude-code")
    (home / ".local/bin").chmod(0o555)
    said = subprocess.check_output(
        [HAYFORK, "install", "--uninstall"], preexec_fn=obey_permissions, text=True
    )
    assert f"{home / '.local/bin/rg'} is kept; `sudo " in said
    assert not AGENTS["claude-code"]().config.exists()


def test_uninstall_with_no_name_says_what_is_left(install, home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(home / "work"))
    install("codex")
    monkeypatch.delenv("CODEX_HOME")
    install("rg", "--dir", str(home / "editor"))
    store = put(receipts.data_path("conversations/store.sqlite"), "")
    said = install("--uninstall")
    assert f"{home / 'editor/rg'} is kept" in said
    assert f"{store.parents[1]} (saved conversations" in said
    assert f"{home / 'work/config.toml'} is another profile's" in said
    assert store.exists()
