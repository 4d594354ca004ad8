"""Which hidden files Git tracks. Those are the project's own, and not some tool's."""

import os
from pathlib import Path
from subprocess import TimeoutExpired

from hayfork.system import spawn
from hayfork.system.shells import find_program
from hayfork.workspace.roots import control_folder, repository_root
from hayfork.workspace.stamps import Stamp, stamp_at

# A repository's own config must not make Git run a program.
_WORDS = ("-c", "core.fsmonitor=", "ls-files", "-z", "--", ".*", "*/.*")
_SECONDS = 5


class TrackedHiddenFiles:
    """Git is asked again only when its index has changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamp: Stamp | None = None
        self._paths: frozenset[str] = frozenset()

    def now(self) -> frozenset[str]:
        """Their paths relative to the root. Empty without Git."""
        repository = repository_root(str(self._root), (".git",))
        folder = repository and control_folder(repository)
        stamp = stamp_at(f"{folder}/index") if folder else None
        if stamp != self._stamp:
            self._stamp, self._paths = stamp, self._listed() if stamp else frozenset()
        return self._paths

    def _listed(self) -> frozenset[str]:
        variables = {name: each for name, each in os.environ.items() if name[:4] != "GIT_"}
        if not (git := find_program("git")):
            return frozenset()
        try:
            done = spawn.run([git, *_WORDS], cwd=self._root, env=variables, seconds=_SECONDS)
        except (OSError, TimeoutExpired):
            return frozenset()
        return frozenset(os.fsdecode(done.stdout).split("\0")[:-1])
