"""A search as the server receives it, and where its answer goes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hayfork.grep.arguments import NeedsScan
from hayfork.workspace.switches import AS_GREP


class NoFiles(NeedsScan):
    def __init__(self) -> None:
        super().__init__("there are no files to search")


@dataclass(frozen=True, slots=True)
class Request:
    args: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    stdin_has_data: bool = False
    stdout: str = "pipe"  # or "terminal", "unknown file", or a regular file's absolute path
    explain: bool = False
    needs_files: bool = False  # raise NoFiles if the paths hold none
    ripgrep: str = ""  # the client's, from `programs.version_in_use`
    index_folder: str = ""  # the nearest that the client has found
    gives_way: bool = False  # the client has a lower priority than the server, as its workers do

    @property
    def is_grep(self) -> bool:
        """Whether it is Claude Code's `grep`. Its own words follow the flag and `--`."""
        return tuple(self.args[:2]) == (AS_GREP, "--")


class Output(Protocol):
    """Writing raises OSError once the client has gone."""

    @property
    def gone(self) -> bool: ...

    def out(self, data: bytes | memoryview) -> None: ...

    def err(self, data: bytes) -> None: ...


@dataclass(frozen=True, slots=True)
class Command:
    """A run of ripgrep. `config` holds the arguments that do not fit on a command line."""

    words: list[bytes]
    config: bytes = b""
