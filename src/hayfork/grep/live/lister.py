"""Asking ripgrep which files it would search. Its rules are never re-implemented here."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, compress

from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.live.rules import RuleFile, global_rules, rule_variables
from hayfork.grep.live.scope import Scope
from hayfork.system import IS_WINDOWS
from hayfork.system.files import COMMAND_LINE_BYTES, slashed
from hayfork.workspace.ripgrep import LIST_FLAGS, Said, read_messages, ripgrep_output

_REPLACED = "\ufffd".encode()
_ADD_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Selection:
    """All that decides which files ripgrep finds below one folder."""

    scope: Scope
    flags: tuple[str, ...]
    env: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, scope: Scope, flags: Iterable[str], env: Mapping[str, str]) -> "Selection":
        if scope.operand in (b"", b"./"):
            scope = Scope(scope.cwd, b".", scope.base)
        return cls(scope, tuple(flags), rule_variables(env))

    def global_rules(self) -> list[RuleFile]:
        """With the files that its flags name."""
        flags = (flag.partition("=") for flag in self.flags)
        named = [value for name, _, value in flags if name == "--ignore-file"]
        return global_rules(dict(self.env), os.fsdecode(self.scope.cwd), named)


@dataclass(slots=True)
class Walk:
    files: list[Ids]
    skipped: set[bytes]  # what ripgrep saw and left out; it does not enter such a folder
    denied: set[bytes]  # folders that it may not read
    warnings: list[bytes]  # about lines of ignore files
    bad_links: list[bytes]  # its messages about links that it could not follow
    error: str | None = None


def walk(
    ripgrep: str, selection: Selection, paths: PathTable, *, pruned: Iterable[str], debug: bool
) -> Walk:
    """List the files, leaving out the folders that the `pruned` globs match.

    Only with `debug` does ripgrep say what it skips, and each such line costs as much as
    listing ten files.
    """
    scope = selection.scope
    # Any of the globs can be left out, which only makes the walk longer.
    flags = [f"--glob=!{glob}/" for glob in pruned]
    sizes = accumulate(len(flag) + 9 for flag in flags)
    fitting = compress(flags, (size < COMMAND_LINE_BYTES for size in sizes))
    command = [
        ripgrep, *LIST_FLAGS, *selection.flags, *(["--debug"] if debug else []), *fitting,
        "--", os.fsdecode(scope.operand),
    ]  # fmt: skip
    base = scope.lead
    result = Walk([], set(), set(), [], [])
    with ripgrep_output(command, scope.cwd, dict(selection.env)) as (process, output, log):
        rest = b""
        while chunk := output.read(_ADD_BYTES):
            whole, end, rest = (rest + slashed(chunk)).rpartition(b"\0")
            if IS_WINDOWS and _REPLACED in whole:
                result.error = "a file's name is not Unicode"
            renamed = (b"\0" + whole + end).replace(b"\0" + scope.prefix, b"\0" + base)
            result.files.append(paths.add(renamed[1:]))
        process.wait()
        log.seek(0)
        for said in read_messages(log):
            if said.kind is Said.SKIPPED and said.path:
                result.skipped.add(base + said.path.removeprefix(scope.prefix))
            elif said.kind is Said.BAD_IGNORE_RULE:
                result.warnings.append(said.text)
            elif said.is_about_one_file and "--follow" in selection.flags:
                result.bad_links.append(said.text)
            elif said.is_denied and said.path.startswith(scope.prefix):
                result.denied.add(base + said.path.removeprefix(scope.prefix))
            elif said.is_error:
                result.error = said.cause
    if process.returncode < 0:
        raise OSError(f"ripgrep's listing was killed by signal {-process.returncode}")
    is_explained = process.returncode == 2 and (result.denied or result.bad_links)
    if process.returncode not in (0, 1) and not is_explained:
        result.error = result.error or f"ripgrep's listing ended with status {process.returncode}"
    return result
