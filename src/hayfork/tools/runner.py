"""Running a query: check its paths, choose an engine, collect the output and make a page."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from hayfork.client.deadline import CALL_DEADLINE, Deadline
from hayfork.client.search import Servers
from hayfork.client.searcher import Finished, Sink, WholeOutput, run_ripgrep, search_into
from hayfork.system import programs
from hayfork.system.errors import HayforkError
from hayfork.tools.collectors import Collector, CountCollector, LineCollector
from hayfork.tools.coordinator import Coordinator
from hayfork.tools.dependencies import linked_packages
from hayfork.tools.hiding import Hider
from hayfork.tools.narrowing import narrowing
from hayfork.tools.pages import Page, make_page, naming_skipped
from hayfork.tools.query import MAX_PATHS, Query, check_range
from hayfork.workspace import switches
from hayfork.workspace.policy import MissingPathError, Policy
from hayfork.workspace.ripgrep import Message, Said, read_messages
from hayfork.workspace.roles import is_dependency

_COLLECTORS = {"content": LineCollector, "count": CountCollector, "files": Collector}
_MAX_ERROR_CHARACTERS = 1000
_ADVICE = {
    Said.NEEDS_MULTILINE: "; set multiline to match across lines",
    Said.BAD_REGEX: "\nEscape special characters, or set literal to match plain text",
    Said.BAD_TYPE: "; use a glob, as `*.ext`",
}


class Runner:
    def __init__(self, coordinator: Coordinator, timeout_seconds: float) -> None:
        self._coordinator, self._timeout_seconds = coordinator, timeout_seconds
        self._servers = Servers()
        self._under_way: set[Deadline] = set()

    def cancel(self) -> None:
        for deadline in self._under_way.copy():
            deadline.cancel()

    def close(self) -> None:
        self.cancel()
        self._servers.close()

    def run(self, query: Query, paths: Sequence[str], policy: Policy) -> Page:
        query, reals, guessed, skipped = _confined(query, paths, policy)
        chosen = narrowing(query, reals, policy)
        args = query.arguments(chosen.flags, list(map(policy.spell, reals)))

        def excludes(path: str) -> bool:
            return bool(chosen.unwanted and chosen.unwanted(path)) or policy.excludes(path)

        collector = _COLLECTORS[query.output](
            query.offset + query.limit, excludes, overlapping=len(reals) > 1, clue=chosen.clue
        )
        with self._deadline(policy) as deadline:
            done = self._search(args, reals, policy.cwd, collector, deadline)
        collector.finish()
        skipped["unreadable"] = _unreadable_paths(done, policy)
        page = make_page(query, collector, Hider(policy, paths), guessed, done.route)
        return naming_skipped(page, skipped)

    def navigate(
        self,
        mode: str,
        query: Query,
        paths: Sequence[str],
        policy: Policy,
        *,
        full: bool = False,
        levels: int = 1,
    ) -> Page:
        """The query's pattern is the symbol's name, or the words of a file's name."""
        from hayfork.navigation.files import Files
        from hayfork.tools.navigation import navigation_page, with_lines  # loads the parsers

        query, reals, guessed, skipped = _confined(query, paths, policy)
        chosen = narrowing(query, reals, policy)
        spelled, hider = list(map(policy.spell, reals)), Hider(policy, paths)
        if mode == "outline":
            spelled = with_lines(spelled, [p for p in paths if p not in skipped["missing"]], policy)
        runs = [Finished(0, b"", "scan")]

        def grep(args: list[str]) -> tuple[int, bytes, bytes]:
            done = self._search(args, reals, policy.cwd, output := WholeOutput(), deadline)
            runs.append(done)
            return done.exit_code, b"".join(output), done.stderr

        def excludes(path: str) -> bool:
            # An unreadable folder matches no glob, but may hold files that do.
            if chosen.unwanted and chosen.unwanted(path):
                unread = (os.fsdecode(each.path) for each in read_messages(runs[-1].stderr))
                return path.removesuffix(os.sep) not in unread or policy.excludes(path)
            return policy.excludes(path)

        def may_read(path: str) -> bool:
            if os.path.lexists(os.path.join(policy.cwd, path)):
                return policy.admits(path)
            return not policy.excludes(path) and may_read(os.path.dirname(path))  # a removed file

        with self._deadline(policy) as deadline:
            files = Files(policy.cwd, spelled, chosen.flags, grep, None, deadline.check)
            files.excludes = excludes if chosen.unwanted or policy.rules else None
            files.hides, files.may_read = hider.hides, may_read
            page = navigation_page(mode, query, files, hider, guessed, full=full, levels=levels)
        return naming_skipped(replace(page, route=runs[-1].route), skipped)

    @contextlib.contextmanager
    def _deadline(self, policy: Policy) -> Iterator[Deadline]:
        self._coordinator.wait_if_warm()
        deadline = CALL_DEADLINE.get() or Deadline(self._timeout_seconds)
        self._under_way.add(deadline)
        try:
            yield deadline
        except OSError as error:
            raise HayforkError(f"cannot search in {policy.cwd}: {error.strerror}") from error
        finally:
            self._under_way.remove(deadline)

    def _search(
        self, args: list[str], reals: list[str], cwd: str, sink: Sink, deadline: Deadline
    ) -> Finished:
        """Dependencies get a command of their own, with no ignore rules."""
        end = args.index("--")
        flags, paths = args[:end], args[end + 1 :]
        installed = list(filter(is_dependency, paths))
        done = Finished(1, b"", "scan")
        if own := [path for path in paths if path not in installed]:
            done = self._search_own([*flags, "--", *own], reals, cwd, sink, deadline)
        if not installed:
            return done
        if isinstance(sink, Collector):
            sink.finish()
        command = [programs.ripgrep_for_scan(), *flags, "--no-ignore", "--", *installed]
        more = run_ripgrep(command, cwd, sink, deadline)
        codes = done.exit_code, more.exit_code
        return Finished(2 if 2 in codes else min(codes), done.stderr + more.stderr, "scan")

    def _search_own(
        self, args: list[str], reals: list[str], cwd: str, sink: Sink, deadline: Deadline
    ) -> Finished:
        coordinator, invocation = self._coordinator, switches.Invocation(args)
        invocation.no_index = not coordinator.uses_index(reals)
        may_start = coordinator.may_start_server
        done = search_into(sink, self._servers, invocation, cwd, deadline, may_start=may_start)
        if done.lacked_server:
            coordinator.note_missing_server()
        return done


def _confined(
    query: Query, paths: Sequence[str], policy: Policy
) -> tuple[Query, list[str], list[str], dict[str, list[str]]]:
    """The query with its globs located, the canonical paths, those that had to be guessed, and
    those that are skipped, by reason. Raises if no path exists."""
    check_range("the number of paths", len(paths), 0, MAX_PATHS)
    located = [policy.locate(glob) for glob in query.globs]
    query = replace(query, globs=[glob for glob, _ in located])
    resolved, missing = {}, {}
    for path in paths or _starts(located, policy):
        try:
            resolved[path] = policy.resolve(path)
        except MissingPathError as error:
            missing[path] = error
    if not resolved:
        raise next(iter(missing.values()))
    guessed = [policy.spell(real) for path, real in resolved.items() if not policy.admits(path)]
    reals = list(dict.fromkeys(resolved.values()))
    outside = []
    for link in [each for real in reals for each in linked_packages(real)]:
        if policy.admits(link):
            if not any(map(PurePath(target := os.path.realpath(link)).is_relative_to, reals)):
                reals.append(target)
        elif not policy.withholds(link):
            outside.append(policy.spell(link).removeprefix("./"))
    return query, reals, guessed, {"missing": list(missing), "outside the folders": outside}


def _starts(located: Sequence[tuple[str, str | None]], policy: Policy) -> list[str]:
    """With no paths: the allowed folder that each glob starts in. To search just the glob's own
    folder would bring it back if it is ignored."""
    tops = policy.cwd, *sorted([*policy.roots, *policy.worktrees], key=len, reverse=True)
    starts = (PurePath(start or policy.cwd) for glob, start in located if not glob.startswith("!"))
    return [next(filter(start.is_relative_to, tops)) for start in starts] or [policy.cwd]


def _unreadable_paths(done: Finished, policy: Policy) -> list[str]:
    """The paths that ripgrep could not read. Any other error, such as a bad pattern, is raised."""
    if done.exit_code in (0, 1):
        return []
    said = [each for each in read_messages(done.stderr) if each.kind is not Said.NOT_RIPGREPS]
    if not said:
        raise HayforkError("ripgrep failed")
    if faults := [each for each in said if each.is_error and each.kind is not Said.UNREADABLE]:
        raise HayforkError(_explain(faults[0], policy))
    paths = {os.fsdecode(each.path).removeprefix("./") for each in said if each.is_error}
    return [path for path in paths if not (policy.excludes(path) or policy.excludes(path + os.sep))]


def _explain(fault: Message, policy: Policy) -> str:
    """Reword ripgrep's error, whose advice names flags that a tool's caller cannot pass."""
    cause = fault.cause
    if policy.excludes(cause.partition(": ")[0]):
        return "a file could not be searched"
    if len(cause) > _MAX_ERROR_CHARACTERS:
        cause = f"{cause[:100]} … {cause[100 - _MAX_ERROR_CHARACTERS :]}"
    return cause + _ADVICE.get(fault.kind, "")
