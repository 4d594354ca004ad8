"""Planning what `install` and `--uninstall` change for an agent. The user's own work stays."""

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from hayfork.agent import claude_grep
from hayfork.agent.install import hook, receipts
from hayfork.agent.install.agents import AGENTS, NAME, Agent, Switch, server_command
from hayfork.agent.install.edits import Change, SettingsFile, is_as_written, read
from hayfork.agent.install.receipts import digest
from hayfork.system.errors import HayforkError
from hayfork.system.storage import is_read_only

_COMMENT_MARK = re.compile(r"#|//|/\*")


@dataclass(slots=True)
class Plan:
    changes: list[Change]
    notes: list[str]


def plan_install(agent: Agent, *, has_link: bool) -> Plan:
    """`has_link` says that the first `rg` on PATH is Hayfork's."""
    entry = _Entry(agent)
    if not entry.is_users:
        entry.write()
    plan = Plan([entry.file.change()], entry.notes)
    text, old = _skill_text(), read(agent.skill, "replace")
    if old is None or is_as_written(agent.skill, old, text):
        plan.changes.append(Change.of_whole_file(agent.skill, old, text))
    else:
        plan.notes.append(f"{agent.skill} has your changes, so it is kept; delete it to get ours")
    if agent.switch:
        file = entry.switch_file(agent.switch)
        if agent.has_grep_hook:
            hook.add(file)
        if has_link:
            file.offer(agent.switch.name, agent.switch.value)
        change = file.change()
        if change.old != change.new and is_read_only(change.path):
            wanted = "\n".join(change.summary)
            plan.notes.append(f"{change.path} is read-only; to use the index, add:\n{wanted}")
        else:
            plan.changes.append(change)
    return plan


def plan_uninstall(agent: Agent, leaving: Collection[Agent]) -> Plan:
    entry = _Entry(agent)
    plan = Plan([], entry.notes)
    if entry.remove():
        copy = receipts.data_path(f"before-uninstall/{digest(entry.file.old)}-{agent.config.name}")
        plan.changes.append(Change(copy, None, entry.file.old, None, ["+a copy of the settings"]))
        plan.notes.append(f"the entry has your additions, which are kept in {copy}")
    plan.changes.append(entry.file.change())
    old = read(agent.skill, "replace")
    is_edited = old is not None and not is_as_written(agent.skill, old, _skill_text())
    if is_edited or (old is not None and agent.skill.is_symlink()):
        plan.notes.append(f"{agent.skill} has your changes, so it is kept")
        plan.changes.append(Change(agent.skill, old, old, None, []))
    elif old is not None and _shares_skill(agent, leaving):
        plan.notes.append(f"{agent.skill} is still in use by another agent, so it is kept")
    else:
        plan.changes.append(Change(agent.skill, old, None, None, ["-the skill"]))
    plan.changes += plan_own_ripgrep(agent, and_grep=True)
    return plan


def installed_program(agent: Agent) -> str | None:
    """What the agent's entry runs, if it has one."""
    if NAME not in (read(agent.config, "replace") or ""):
        return None  # so a fault in these settings is not ours to report
    entry = _Entry(agent)
    return entry.program if entry.exists else None


def plan_own_ripgrep(agent: Agent, *, and_grep: bool = False) -> list[Change]:
    """Send the agent back to its bundled ripgrep, if `install` switched it to the link.

    `and_grep` takes out the hook too.
    """
    switch = agent.switch
    if not switch:
        return []
    old = read(switch.config, "replace")
    if old is None or not (switch.name.split(".")[-1] in old or claude_grep.MODULE in old):
        return [Change(switch.config, old, old, None, [])]
    file = _Entry(agent).switch_file(switch)
    file.withdraw(switch.name, switch.value)
    if and_grep:
        hook.remove(file)
    return [file.change()]


class _Entry:
    """The server's entry in an agent's settings."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self.file = agent, SettingsFile(agent.config)
        self._name = f"{agent.table}.{NAME}"
        # OpenCode 2 reads either layout, but a file may have been converted to its own.
        may_be_converted = agent.table == "mcp" and self.file.get(self._name) is None
        if may_be_converted and self.file.get("mcp.servers") is not None:
            self._name = f"mcp.servers.{NAME}"
        self.exists = self.file.get(self._name) is not None
        command, args = (self.file.get(f"{self._name}.{key}") for key in ("command", "args"))
        self._words = command if isinstance(command, list) else [command]
        self._words += args if isinstance(args, list) else []
        self.program = str(next(iter(self._words), None) or "")
        self.is_users = self.exists and not self._has_our_command()
        note = f"the entry in {agent.config} has a command of your own, so it is kept"
        self.notes = [note] if self.is_users else []
        self.predates_receipts = self.exists and not self.is_users and not self.file.receipt.added
        if self.predates_receipts:
            _adopt(self.file, self._name)

    def write(self) -> None:
        receipt, (program, *_) = self.file.receipt, server_command()
        if not self.exists:
            self.file.claim(self._name)
            receipt.wrote.clear()
            for key, value in self._agent.launch.items():
                self.file.put(f"{self._name}.{key}", value)
        elif self._words[0] != program:
            is_list = isinstance(self._agent.launch["command"], list)
            command = [program, *self._words[1:]] if is_list else program
            self.file.put(f"{self._name}.command", command)
        receipt.wrote["command"], receipt.skill = digest(program), str(self._agent.skill)
        for key, value in _leaves(self._agent.defaults).items():
            present = self.file.get(f"{self._name}.{key}")
            is_new = present is None and key not in receipt.wrote  # and not deleted by the user
            if is_new or (present != value and receipt.covers(key, present)):
                self.file.put(f"{self._name}.{key}", value)
            if self.file.get(f"{self._name}.{key}") == value:
                receipt.wrote[key] = digest(value)
        for name, value in self._agent.settings.items():
            if self.file.get(name) != value and receipt.covers(name, self.file.get(name)):
                self.file.put(name, value)  # as after Hayfork has been moved
            self.file.offer(name, value)
            if name in receipt.added and self.file.get(name) == value:
                receipt.wrote[name] = digest(value)

    def remove(self) -> bool:
        """Returns whether something that the user added to it goes too."""
        comments = _COMMENT_MARK.findall(self.file.text)
        for name, value in self._agent.settings.items():
            is_ours = self.file.receipt.covers(name, present := self.file.get(name))
            self.file.withdraw(name, present if is_ours else value)
        if self.is_users or not self.exists:
            self.file.receipt.added.pop(self._name, None)
            return False
        ours = _leaves(self._agent.launch | self._agent.defaults)
        has_additions = len(self._words) > len(server_command()) or any(
            key != "command" and value != ours.get(key) and not self.file.receipt.covers(key, value)
            for key, value in _leaves(self.file.get(self._name)).items()
        )
        self.file.receipt.added.setdefault(self._name, 0)  # the agent may have moved it
        self.file.remove(self._name)
        return has_additions or comments != _COMMENT_MARK.findall(self.file.text)

    def switch_file(self, switch: Switch) -> SettingsFile:
        file = SettingsFile(switch.config)
        if self.predates_receipts and file.get(switch.name) == switch.value:
            _adopt(file, switch.name)
        return file

    def _has_our_command(self) -> bool:
        """Perhaps with more arguments after it, or with the Python of an earlier installation."""
        ours, receipt = server_command(), self.file.receipt
        if self._words[1 : len(ours)] != ours[1:]:
            return False
        program = str(self._words[0])
        if program == ours[0] or receipt.covers("command", program):
            return True
        is_python = os.path.isabs(program) and Path(program).name.lower().startswith("python")
        return is_python and not (receipt.added and os.path.exists(program))


def _adopt(file: SettingsFile, name: str) -> None:
    """Make the receipt that an earlier release did not keep. It made its files private."""
    file.receipt.added[name] = 0
    file.receipt.is_new = file.path.stat().st_mode & 0o077 == 0


def _leaves(table: dict[str, Any]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            found |= {f"{key}.{name}": leaf for name, leaf in _leaves(value).items()}
        else:
            found[key] = value
    return found


def _skill_text() -> str:
    return files(__package__).joinpath("SKILL.md").read_text("utf-8")


def _shares_skill(agent: Agent, leaving: Collection[Agent]) -> bool:
    """Whether an agent that stays, or another profile of this one, reads the same copy."""
    skills = {path: Path(each.skill) for path, each in receipts.all_receipts().items()}
    for other in (make() for make in AGENTS.values()):
        with contextlib.suppress(HayforkError):  # it cannot read those settings either
            if _Entry(other).predates_receipts:
                skills[receipts.canonical(other.config)] = other.skill
    gone = {receipts.canonical(each.config) for each in leaving}
    staying = (skill for path, skill in skills.items() if path not in gone and path.exists())
    return os.path.realpath(agent.skill) in map(os.path.realpath, staying)
