"""Planning and applying the changes to an agent's files that install or uninstall Hayfork."""

import codecs
import contextlib
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from hayfork.agent.install import jsonc, toml
from hayfork.agent.install.agents import NAME, Agent, Switch
from hayfork.errors import HayforkError
from hayfork.storage import save_for_user

_BOM = codecs.BOM_UTF8.decode()


@dataclass(frozen=True, slots=True)
class Change:
    path: Path
    old: str | None  # None if there is no file
    new: str | None

    def apply(self) -> None:
        try:
            if (present := _read(self.path)) == self.new:
                return  # two agents share the file
            if present != self.old:
                raise HayforkError(
                    f"{self.path} was changed by another program; run the command again"
                )
            if self.new is None:
                self.path.unlink()
                if self.path.parent.name == NAME:
                    with contextlib.suppress(OSError):  # the user has added other files to it
                        self.path.parent.rmdir()
                return
            if self.old is not None and not self.path.stat().st_mode & stat.S_IWUSR:
                raise HayforkError(f"{self.path} is read-only; --dry-run shows the edit to make")
            save_for_user(self.path, self.new)
        except OSError as error:
            raise HayforkError(f"cannot write {self.path}: {error.strerror}") from error


def plan(
    agent: Agent, *, uninstall: bool, has_link: bool = False, keep_skill: bool = False
) -> list[Change]:
    """Empty if there is nothing to do. Raises before anything is changed.

    `has_link` says that the first `rg` on PATH is Hayfork's.
    """
    skill = agent.skills / NAME / "SKILL.md"
    text = None if uninstall else files(__package__).joinpath("SKILL.md").read_text("utf-8")
    changes = [_config_change(agent, uninstall)]
    if not (uninstall and keep_skill):
        changes.append(Change(skill, _read(skill), text))
    if agent.switch and (has_link or uninstall):
        changes.append(_switch_change(agent.switch, uninstall))
    return [change for change in changes if change.old != change.new]


def plan_own_ripgrep(agent: Agent) -> list[Change]:
    """Send the agent back to its bundled ripgrep, if `install` switched it to the link."""
    changes = [_switch_change(agent.switch, uninstall=True)] if agent.switch else []
    return [change for change in changes if change.old != change.new]


def _switch_change(switch: Switch, uninstall: bool) -> Change:
    """A value that the user chose is neither replaced nor removed."""
    path, old = switch.config, _read(switch.config)
    if uninstall and switch.keys[-1] not in (old or ""):
        return Change(path, old, old)
    bom, text, settings = _parsed(path, old)
    present = _table(settings, switch.keys[:-1], path).get(switch.keys[-1])
    if uninstall and present == switch.value:
        return Change(path, old, _unless_empty(path, bom, jsonc.without_member(text, switch.keys)))
    if not uninstall and present is None:
        return Change(path, old, bom + jsonc.with_member(text, switch.keys, switch.value))
    return Change(path, old, old)


def _parsed(path: Path, content: str | None) -> tuple[str, str, object]:
    """Any byte order mark, the text after it, and the settings."""
    bom = _BOM if content and content.startswith(_BOM) else ""
    text = (content or "").removeprefix(bom)
    try:
        return bom, text, (toml if path.suffix == ".toml" else jsonc).parse(text)
    except (ValueError, RecursionError) as error:
        raise HayforkError(f"{path} cannot be parsed, so it is left alone: {error}") from error


def _unless_empty(path: Path, bom: str, text: str) -> str | None:
    return None if text.strip() in ("", "{}") and not path.is_symlink() else bom + text


def _config_change(agent: Agent, uninstall: bool) -> Change:
    path, old = agent.config, _read(agent.config)
    bom, text, settings = _parsed(path, old)
    editor = toml if path.suffix == ".toml" else jsonc
    keys = [agent.table, NAME]
    servers = _table(settings, keys[:1], path)
    # OpenCode 2 reads either layout, but a file may have been converted to its own.
    if agent.table == "mcp" and "servers" in servers and NAME not in servers:
        keys = [agent.table, "servers", NAME]
    entry = _table(settings, keys, path)
    if uninstall:
        if NAME not in _table(settings, keys[:-1], path):
            return Change(path, old, old)
        return Change(path, old, _unless_empty(path, bom, editor.without_member(text, keys)))
    wanted = agent.launch | {k: v for k, v in agent.defaults.items() if k not in entry}
    for key, value in wanted.items():
        if (merged := _with_additions(value, entry.get(key))) != entry.get(key):
            text = editor.with_member(text, [*keys, key], merged)
    return Change(path, old, bom + text)


def _with_additions(wanted: object, present: object) -> object:
    """The user may have put arguments, such as `--allow`, after the command's last word."""
    if isinstance(present, list) and isinstance(wanted, list) and wanted[-1] in present:
        return wanted + present[present.index(wanted[-1]) + 1 :]
    return wanted


def _table(settings: object, keys: Sequence[str], path: Path) -> dict[str, Any]:
    for depth in range(len(keys) + 1):
        if not isinstance(settings, dict):
            what = ".".join(keys[:depth]) or "the top level"
            raise HayforkError(f"{path}: {what} is not a table of settings, so it is left alone")
        table, settings = settings, settings.get(keys[depth], {}) if depth < len(keys) else None
    return table


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise HayforkError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise HayforkError(f"cannot read {path}: {error.strerror}") from error
