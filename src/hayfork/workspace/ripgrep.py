"""Running ripgrep, and reading what it says. No other module knows the words of its messages."""

import contextlib
import enum
import errno
import functools
import io
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from hayfork.system import IS_WINDOWS, name_for_child, nameless_file, spawn
from hayfork.system.errors import HayforkError
from hayfork.system.files import slashed

LIST_FLAGS = ("--no-config", "--files", "--null")
_ACCESS_DENIED = 5 if IS_WINDOWS else errno.EACCES


class Said(enum.Enum):
    """The kinds of message, each with its pattern. The first that matches counts."""

    # A build by `cargo install` has its source files in the user's home folder, under any name.
    SKIPPED = rb"rg: DEBUG\|ignore::walk\|.*?\.rs:\d+: ignoring (?P<path>(?s:.*)): Ignore\("
    DEBUG = rb"rg: DEBUG\|"
    BAD_REGEX = rb"rg: regex parse error"
    BAD_GLOB = rb"rg: error parsing glob"
    BAD_TYPE = rb"rg: unrecognized file type"
    NEEDS_MULTILINE = rb"rg: (?s:.*)\n\nConsider enabling multiline"
    NOTHING_SEARCHED = rb"rg: No files were searched"
    LINK_LOOP = rb"rg: File system loop found: "
    UNREADABLE = (
        rb"(?s)rg: (?P<path>.*?): (?:IO error for operation on (?P=path): )?"
        rb"[^:]* \(os error (?P<errno>\d+)\)\n?\Z"
    )
    BAD_IGNORE_RULE = rb"rg: .*: line \d+: "
    OTHER_ERROR = rb"rg: "
    NOT_RIPGREPS = rb""  # a note of Hayfork's, or of a wrapper's


_PATTERNS = [(kind, re.compile(kind.value)) for kind in Said]
_HARMLESS = Said.SKIPPED, Said.DEBUG, Said.NOTHING_SEARCHED, Said.BAD_IGNORE_RULE, Said.NOT_RIPGREPS


@dataclass(frozen=True, slots=True)
class Message:
    kind: Said
    text: bytes  # as it was printed
    path: bytes = b""  # of what was skipped or could not be read, with slashes
    is_denied: bool = False  # for want of permission

    @property
    def is_error(self) -> bool:
        """Whether the answer may lack something because of it."""
        return self.kind not in _HARMLESS

    @property
    def is_about_one_file(self) -> bool:
        return self.kind in (Said.UNREADABLE, Said.LINK_LOOP, Said.BAD_IGNORE_RULE)

    @property
    def cause(self) -> str:
        """Without the program's name, or any advice on flags."""
        words = os.fsdecode(self.text).removeprefix("rg: ")
        return words.partition("\n\nConsider enabling ")[0].rstrip()

    @property
    def glob(self) -> bytes:
        """The rule by which the path was skipped, if there was one."""
        found = re.search(rb'original: "(.*)", actual', self.text)
        return found[1] if found and self.path else b""


def read_messages(stderr: bytes | IO[bytes]) -> Iterator[Message]:
    """One may have several lines, as when a name holds a newline."""
    lines: list[bytes] = []
    for line in io.BytesIO(stderr) if isinstance(stderr, bytes) else stderr:
        if lines and line.startswith((b"rg: ", b"hayfork: ")):
            yield _message(b"".join(lines))
            lines.clear()
        lines.append(line)
    if lines:
        yield _message(b"".join(lines))


def _message(text: bytes) -> Message:
    kind, found = next((kind, found) for kind, form in _PATTERNS if (found := form.match(text)))
    if kind is Said.UNREADABLE:
        return Message(kind, text, slashed(found["path"]), int(found["errno"]) == _ACCESS_DENIED)
    if kind is Said.SKIPPED and text.count(b": Ignore(") == 1:  # else the path's end is uncertain
        return Message(kind, text, slashed(found["path"]))
    return Message(kind, text)


def messages_of_part(stderr: bytes) -> tuple[list[Message], bool]:
    """The messages of a ripgrep that searched only some of the files, less any that none was
    searched, which may be untrue of the whole. Also whether it said that."""
    said = list(read_messages(stderr))
    kept = [message for message in said if message.kind is not Said.NOTHING_SEARCHED]
    return kept, len(kept) < len(said)


class _DrainedMessages(io.BytesIO):
    """What a process writes to its piped stderr. `seek` waits for the end of that."""

    def __init__(self, process: spawn.Process) -> None:
        super().__init__()
        pipe, process.stderr = process.stderr, None
        self._thread = threading.Thread(target=self._drain, args=[pipe], daemon=True)
        self._thread.start()

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        self._thread.join()
        return super().seek(position, whence)

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            self.write(pipe.read())


@contextlib.contextmanager
def ripgrep_output(
    command: Sequence[str | bytes], cwd: str | bytes, env: spawn.Variables = None,
    config: bytes | None = None, group: spawn.ProcessGroup | None = None, *,
    on_terminal: bool = False,
) -> Iterator[tuple[spawn.Process, IO[bytes], IO[bytes]]]:  # fmt: skip
    """ripgrep, its output, and a file of its messages. `config` is the text of its config file.

    With `on_terminal` the output is a pseudo-terminal, whose end shows as the error EIO.
    """
    with contextlib.ExitStack() as files:
        screen, stdout = None, subprocess.PIPE
        if on_terminal and sys.platform != "win32":
            import tty

            reader, stdout = os.openpty()
            screen = files.enter_context(open(reader, "rb"))
            writer = files.enter_context(open(stdout, "wb"))
            tty.setraw(stdout)
        # Prefer a file in memory, which needs no thread to drain it. Otherwise use a pipe, which
        # needs no writable folder.
        has_file, passed = hasattr(os, "memfd_create"), []
        log = files.enter_context(open(nameless_file(), "rb")) if has_file else None
        if config is not None:
            passed = [nameless_file(config)]
            files.callback(os.close, passed[0])
            env = dict(os.environ if env is None else env)
            env["RIPGREP_CONFIG_PATH"] = name_for_child(passed[0])
        with spawn.Process(
            command, cwd=cwd, env=env, process_group=group.id if group else None,
            stdin=subprocess.DEVNULL, stdout=stdout, stderr=log or subprocess.PIPE,
            **spawn.passing(passed),
        ) as process:  # fmt: skip
            if screen:
                writer.close()
            output = screen or process.stdout
            assert output
            try:
                yield process, output, log or _DrainedMessages(process)
            finally:
                process.kill()


def output_of(ripgrep: str, *args: str, stdin: bytes = b"") -> bytes:
    """For a question about ripgrep itself, which cannot fail."""
    return spawn.run([ripgrep, "--no-config", "--threads=1", *args], stdin=stdin, check=True).stdout


@functools.cache
def builtin_types(ripgrep: str) -> dict[str, list[str]]:
    """The globs of each type that `--type` takes."""
    return _types_in(output_of(ripgrep, "--type-list"))


def configured_types(ripgrep: str, config: str) -> dict[str, list[str]]:
    """The same, with the changes that a config file makes."""
    done = spawn.run([ripgrep, "--type-list"], env=os.environ | {"RIPGREP_CONFIG_PATH": config})
    if done.returncode not in (0, 1):
        raise HayforkError(f"{config}: {os.fsdecode(done.stderr).strip()}")
    return _types_in(done.stdout)


def _types_in(listing: bytes) -> dict[str, list[str]]:
    rows = (line.partition(": ") for line in listing.decode().splitlines())
    return {name: globs.split(", ") for name, _, globs in rows}


@functools.cache
def has_pcre2(ripgrep: str) -> bool:
    return spawn.run([ripgrep, "--no-config", "--pcre2-version"]).returncode == 0


class ListingError(HayforkError):
    """ripgrep could not list the tree. The message quotes its error."""


def indexable_flags(exclude: Sequence[str]) -> list[str]:
    """Hidden files are indexed because agents always ask for them."""
    return ["--hidden", *(f"--glob=!{glob}" for glob in dict.fromkeys([".git", *exclude]))]


def lists_nothing(ripgrep: str, folder: str | os.PathLike[str]) -> bool:
    """Whether every file in it is hidden or ignored."""
    return spawn.run([ripgrep, *LIST_FLAGS, "--quiet", os.fspath(folder)]).returncode == 1


def list_files(
    ripgrep: str, root: str | os.PathLike[str], exclude: Sequence[str] = (), *flags: str,
    seconds: float | None = None,
) -> tuple[bytes, str]:  # fmt: skip
    """The paths that an index would hold, each with a NUL after it; and why some may be missing."""
    try:
        command = [ripgrep, *LIST_FLAGS, *indexable_flags(exclude), *flags]
        with spawn.group_for(seconds) as group:
            group_id = group.id if group else None
            done = spawn.run(command, cwd=root, seconds=seconds, process_group=group_id)
    except subprocess.TimeoutExpired as error:
        raise HayforkError(f"listing {root} takes over {seconds} s") from error
    except OSError as error:
        raise HayforkError(f"cannot list {root}: {error.strerror}") from error
    if done.returncode in (0, 1):
        return slashed(done.stdout), ""
    said = next((each.cause for each in read_messages(done.stderr) if each.is_error), "")
    if done.returncode != 2 or not done.stdout:
        raise ListingError(f"cannot list {root}: {said or 'ripgrep failed'}")
    return slashed(done.stdout), said
