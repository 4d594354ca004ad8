"""`hayfork doctor` finds real faults, and changes nothing."""

import os
import re
import sys
from pathlib import Path

from workspace import HAYFORK

from hayfork.system.paths import cache_folder
from hayfork.system.settings import settings_file


def doctor(space, **options):
    done = space.run(HAYFORK, "doctor", **options)
    lines = done.stdout.decode().splitlines()
    faults = [line for line in lines if line.startswith("FAULT")]
    assert (done.returncode, done.stderr) == (int(bool(faults)), b"")
    return "\n".join(lines), faults


def test_a_new_machine_is_healthy_and_nothing_is_installed(space):
    report, faults = doctor(space, env={"PATH": "/nowhere"})
    assert faults == []
    assert "no ripgrep is on PATH" in report
    assert "not downloaded" in report
    assert not [path for path in Path(cache_folder()).rglob("*") if path.is_file()]


def test_servers_are_listed_and_a_frozen_one_is_a_fault(space):
    space.write("file", "needle\n")
    space.serve()
    assert f"{space.root} (pid {space.server.pid}): 1/1 files" in doctor(space)[0]
    with space.frozen():
        (fault,) = doctor(space)[1]
    assert f"(pid {space.server.pid}) does not answer" in fault


def test_a_bad_setting_does_not_end_the_checks(space):
    settings_file().parent.mkdir(parents=True)
    settings_file().write_text("max_cpu = 0\n")
    report, faults = doctor(space)
    assert "max_cpu must be" in faults[0]
    assert "servers: none" in report


def test_a_cache_that_cannot_be_written(space):
    blocker = space.write("file", "")
    assert "cannot be written" in doctor(space, env={"XDG_CACHE_HOME": str(blocker)})[1][0]


def test_each_installed_agent_is_told_whether_its_searches_reach_the_index(space, home):
    def said(**env):
        report, faults = doctor(
            space, env={"PATH": f"{home}/.local/bin:{os.environ['PATH']}"} | env
        )
        (line,) = [line for line in report.splitlines() if " agents: " in line]
        assert faults == []
        return line

    assert "agents: none is set up" in said()
    space.run(HAYFORK, "install", "copilot-cli")
    assert said().startswith("note  agents: Copilot CLI: its own searches do not use the index")
    assert re.search("`hayfork install rg`.*USE_BUILTIN_RIPGREP=false", said())
    assert "`hayfork install rg`" in said(USE_BUILTIN_RIPGREP="false")
    space.run(HAYFORK, "install", "rg")
    assert re.search("ripgrep; add .*USE_BUILTIN_RIPGREP=false", said())
    assert said(USE_BUILTIN_RIPGREP="false").startswith("ok    agents: Copilot CLI")
    assert "off (USE_TGREP=false)" in said(USE_BUILTIN_RIPGREP="false", USE_TGREP="false")


def test_an_entry_whose_python_is_gone_is_a_fault(space, home):
    space.run(HAYFORK, "install", "cursor")
    config = home / ".cursor/mcp.json"
    config.write_text(config.read_text().replace(sys.executable, "/moved/python"))
    (fault,) = doctor(space)[1]
    assert "run `hayfork install cursor`" in fault
    space.run(HAYFORK, "install", "cursor")
    assert doctor(space)[1] == []


def test_an_agents_damaged_settings_are_a_fault_only_if_hayfork_is_in_them(space, home):
    space.run(HAYFORK, "install", "cursor", "pi")
    (home / ".claude.json").write_text("{")
    (home / ".cursor/mcp.json").write_text('{"mcpServers": {"hayfork": ')
    report, (fault,) = doctor(space)
    assert "Cursor" in fault
    assert "agents: Pi:" in report


def test_it_says_whether_this_folder_has_an_index(space):
    space.write("a.txt", "hay")
    assert "note  this folder: there is no index" in doctor(space)[0]
    space.run(HAYFORK, "index")
    assert "note  this folder: an index exists" in doctor(space)[0]
    space.serve()
    assert f"ok    this folder: the server has the index of {space.root}" in doctor(space)[0]
