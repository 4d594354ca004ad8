"""An `rg` link for one agent alone, so that the user's PATH need not change."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from hayfork.agent.install.edits import Change, is_as_written, read
from hayfork.agent.install.link import LinkChange, is_ours, link_path, plan_link
from hayfork.agent.install.reach import Reach, through_path
from hayfork.system import programs
from hayfork.system.errors import HayforkError

# OpenCode 1 calls `server`, and OpenCode 2 `setup`. Both look for `rg` at their first search.
_PLUGIN = """\
// Written by `hayfork install opencode`: OpenCode's searches run Hayfork's `rg`.
const folder = %s
if (!process.env.PATH?.startsWith(folder)) process.env.PATH = folder + (process.env.PATH ?? "")
export default { id: "hayfork", server: async () => ({}), setup() {} }
"""
# With any plugin, OpenCode 1 waits at each start until npm has fetched a package of its own.
_NPMRC = """\
# Written by `hayfork install opencode`: with no network, OpenCode must not wait for npm.
fetch-retries=0
fetch-timeout=5000
"""


@dataclass(frozen=True, slots=True)
class OwnLink:
    name: str  # the agent's, for `hayfork install`
    folder: Path
    plugin: Path | None = None  # puts `folder` first on the agent's PATH, if it does not itself

    def plan(self, *, uninstall: bool) -> list[Change | LinkChange]:
        """What is in the way is left alone, and `reach` then says so."""
        changes: list[Change | LinkChange] = []
        if self.plugin:
            changes += _plan_file(self.plugin.parents[1] / ".npmrc", _NPMRC, uninstall=uninstall)
            text = _PLUGIN % json.dumps(self._path_entry)
            changes += _plan_file(self.plugin, text, uninstall=uninstall)
        try:
            return [*changes, *plan_link(str(self.folder), uninstall=uninstall)]
        except HayforkError:
            return changes

    def reach(self) -> Reach:
        link, again = link_path(str(self.folder)), f"run `hayfork install {self.name}`"
        is_seen = not self.plugin or json.dumps(self._path_entry) in (read(self.plugin) or "")
        if is_seen and programs.is_program(str(link)):
            if is_ours(link):
                return Reach(True, f"it runs {link}")
            return Reach(False, f"it runs {link}, which is not Hayfork's; delete that, and {again}")
        if (on_path := through_path()).uses_index:
            return on_path
        if not is_seen and self.plugin and self.plugin.exists():
            return Reach(False, f"{self.plugin} has your changes; delete it, and {again}")
        return Reach(False, f"it has no working link to Hayfork; {again}")

    @property
    def _path_entry(self) -> str:
        return os.path.abspath(self.folder) + os.pathsep


def _plan_file(path: Path, text: str, *, uninstall: bool) -> list[Change]:
    """A file that the user wrote or edited stays as it is."""
    old = read(path, "replace")
    is_users = path.is_symlink() or not (old is None or is_as_written(path, old, text))
    if uninstall:
        return [Change(path, old, old if is_users else None, None, ["-the file"])]
    return [] if is_users else [Change.of_whole_file(path, old, text)]
