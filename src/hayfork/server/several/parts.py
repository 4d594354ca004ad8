"""Having each part of a search answered from its tree's index, or else by ripgrep."""

import contextlib
import errno
import os
import select
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from hayfork.grep.arguments import Arguments, NeedsScan, parse_arguments
from hayfork.grep.routes.explanation import Explanation
from hayfork.grep.routes.request import Command, NoFiles, Output, Request
from hayfork.grep.routes.style import NotDirectError, Style, joining_style
from hayfork.server.served import ServedTree
from hayfork.server.several.joining import JoinedOutput
from hayfork.server.several.splitting import SearchPart, Splitter
from hayfork.system import protocol
from hayfork.system.programs.dialect import RipgrepDialect, for_terminal
from hayfork.workspace.ripgrep import ripgrep_output

# How many of ripgrep's parts run ahead of the one that is being printed.
_PARTS_AT_ONCE = 5
_READ_BYTES = 256 << 10


class RipgrepRun:
    def __init__(self, command: Command, request: Request) -> None:
        self._running, self._on_terminal = contextlib.ExitStack(), request.stdout == "terminal"
        running = ripgrep_output(
            command.words, request.cwd, request.env, command.config, on_terminal=self._on_terminal
        )
        self._process, self._pipe, self._log = self._running.enter_context(running)

    def print_to(self, output: Output) -> int:
        readable = select.poll()
        readable.register(self._pipe, select.POLLIN)
        with self._running:
            while not output.gone:  # a scan may be long, and print nothing
                if not readable.poll(protocol.ALIVE_SECONDS * 1000):
                    continue
                # Linux can report a terminal's end while the last bytes are on their way.
                if chunk := self._read() or self._read():
                    output.out(chunk)
                    continue
                if (code := self._process.wait()) not in (0, 1, 2):
                    raise NeedsScan(f"ripgrep ended with status {code}")
                self._log.seek(0)
                said = self._log.read()
                output.err(for_terminal(said) if self._on_terminal else said)
                return code
        raise BrokenPipeError

    def close(self) -> None:
        self._running.close()

    def _read(self) -> bytes:
        try:
            return os.read(self._pipe.fileno(), _READ_BYTES)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return b""


class SplitSearch:
    """`trees` are those that it may touch, by root, with None for one that cannot answer now."""

    def __init__(
        self, trees: Mapping[str, ServedTree | None], dialect: RipgrepDialect, request: Request,
        output: Output,
    ) -> None:  # fmt: skip
        if not dialect.is_checked:
            raise NeedsScan(f"ripgrep {dialect.version} is unknown to Hayfork")
        arguments = parse_arguments(request.args, request.cwd, request.env, dialect)
        if any(dialect.may_alter(os.fsencode(path)) for path in arguments.paths):
            raise NeedsScan("a path holds a control character")
        style, is_served = _style(request, arguments), {r: bool(t) for r, t in trees.items()}
        self._splitter = Splitter(dialect.path, request, arguments, style, is_served)
        self.notes: list[str] = []
        self.unserved = self._splitter.unserved
        self._trees, self._ripgrep = trees, dialect.path
        # The flags below settle the format, but no flag makes ripgrep replace control characters.
        needs_terminal = request.stdout == "terminal" and dialect.replaces_controls
        self._request = Request(
            (), request.cwd, request.env, stdout="terminal" if needs_terminal else "pipe",
            needs_files=not arguments.paths, gives_way=request.gives_way,
        )  # fmt: skip
        self._arguments, self._style = arguments, style
        self._joined = JoinedOutput(style, output)
        self._has_index = self._has_files = self._is_judged = False
        self._loss = ""
        # The patterns were decoded as UTF-8, but the command's words use the file system's
        # encoding.
        texts = (os.fsdecode(t.encode(errors="surrogateescape")) for t in arguments.patterns.texts)
        # ripgrep uses mmap only when no folder is named. The whole search names one, so a part that
        # names only files must not use mmap either.
        self._words = [
            "--no-config", "--no-mmap",
            *map(str, (*arguments.selecting, *arguments.matching, *arguments.others)),
            *(f"--regexp={text}" for text in texts), *style.terminal_flags(), "--messages",
        ]  # fmt: skip

    def run(self) -> int:
        """Raises NeedsScan before any output or, if a part's output is lost, after the rest."""
        parts = self._splitter.parts()
        if not any(part.root for part in parts):
            raise NeedsScan("no path leads to a tree that the server has loaded")
        waiting, joined = deque(parts), self._joined
        under_way: deque[tuple[SearchPart, RipgrepRun | None]] = deque()
        try:
            while (waiting or under_way) and not joined.is_settled:
                while waiting and len(under_way) < _PARTS_AT_ONCE:
                    under_way.append((waiting[0], self._begun(waiting.popleft())))
                if declined := self._take(*under_way.popleft()):
                    waiting.append(declined)
        finally:
            for _, run in under_way:
                if run:
                    run.close()
        # A bad pattern shows only if some part was searched. With no path named, ripgrep also
        # treats having no files as an error. Plain ripgrep reports both.
        has_files = self._has_files or joined.has_matched
        if not (self._is_judged and (has_files or self._arguments.paths)) and not self._loss:
            raise NeedsScan("there may be no files to search")
        code = joined.end(shows_messages=self._arguments.shows_messages)
        if self._loss:
            raise NeedsScan(self._loss)
        return code

    def _take(self, part: SearchPart, run: RipgrepRun | None) -> SearchPart | None:
        """Print a part. Returns it if ripgrep is to search it later."""
        joined, name = self._joined, " ".join(part.paths) or "."
        if run and not (self._has_index or self._style.keeps_order or joined.has_printed):
            run.close()
            raise NeedsScan(f"no part of the search can use an index ({'; '.join(self.notes)})")
        joined.begin(holds=not run)
        try:
            code, route = (run.print_to(joined), "scan") if run else self._from_index(part)
        except NeedsScan as reason:
            self.notes.append(f"{name}: {reason}")
            return self._after_refusal(part, name, reason)
        self.notes.append(f"{name}: {route}")
        # With no path named, the indexes and the pruned ripgrep say if they have no files.
        self._has_files |= joined.finish(code) and bool(part.root or not part.paths)
        self._has_index |= bool(part.root)
        self._is_judged = True
        return None

    def _from_index(self, part: SearchPart) -> tuple[int, str]:
        tree = self._trees[part.root or ""]
        assert tree
        request = replace(self._request, args=[*self._words, *part.flags, "--", *part.paths])
        with tree.in_use():
            outcome = tree.loaded_index().search(request, self._joined, Explanation())
        if isinstance(outcome, Command):
            return RipgrepRun(outcome, self._request).print_to(self._joined), "narrowed"
        return outcome, "direct"

    def _after_refusal(self, part: SearchPart, name: str, reason: NeedsScan) -> SearchPart | None:
        if not self._joined.take_back() or not part.root:
            self._loss = f"{name}: {reason}"
        elif isinstance(reason, NoFiles):
            self._has_index = True
        elif self._style.is_sorted and not self._joined.has_printed:
            raise NeedsScan(f"the output is sorted, and {name} cannot use its index: {reason}")
        else:
            scan = replace(part, root=None)
            if not self._style.keeps_order:
                return scan
            self._take(scan, self._begun(scan))
        return None

    def _begun(self, part: SearchPart) -> RipgrepRun | None:
        """None if the part is for an index."""
        if part.root:
            return None
        words = [*self._words, *part.flags, "--", *part.paths]
        first = os.path.join(self._request.cwd, *part.paths[:1])
        if len(part.paths) == 1 and not os.path.isdir(first):
            # Given a single file, ripgrep uses one thread and words its errors differently.
            # Adding "/" at depth 0 avoids that, and searches nothing more.
            words = [*self._words, "--max-depth=0", "--", *part.paths, "/"]
        return RipgrepRun(Command([*map(os.fsencode, (self._ripgrep, *words))]), self._request)


def _style(request: Request, arguments: Arguments) -> Style:
    """Raises NeedsScan unless the outputs of parts can be joined."""
    if not arguments.has("files"):
        if not arguments.patterns.texts:
            raise NeedsScan("there is no pattern")
        if not arguments.paths and (request.stdin_has_data or arguments.has("max-filesize")):
            raise NeedsScan("no path is named, and there is standard input or --max-filesize")
    try:
        style = joining_style(arguments, request)
    except NotDirectError as reason:
        raise NeedsScan(f"the trees' outputs cannot be joined: {reason}") from reason
    if style.keeps_order and style.file_gap and arguments.has("binary"):
        raise NeedsScan("ripgrep on one thread prints no separator before a binary file")
    return style
