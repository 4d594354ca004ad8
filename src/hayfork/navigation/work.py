"""What every search shares: reading files in turn, a limit on the work, and the notes."""

import gc
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from hayfork.navigation.files import Files
from hayfork.navigation.source import Source, UnreadableError

Result = TypeVar("Result")

# Work is counted in bytes parsed, not in seconds, so that an answer is the same each time.
# A core parses about 3 million a second.
MAX_WORK = 24_000_000
# Generated code can take far longer than its size says, so the processor's time counts too.
MAX_SECONDS = 20
# Past this share of either, a search for uses starts no new file. Resolving takes longer than
# parsing, and what was resolved first is of use by itself.
USES_SHARE = 0.25
WORK_PER_GREP, WORK_PER_FILE = 10_000, 500
_MUCH_WORK = 1_000_000
_MAX_NAMED = 3  # in a note


class OutOfWorkError(Exception):
    pass


class Work:
    def __init__(self, files: Files, *, is_bounded: bool = True) -> None:
        self.files = files
        self.notes: list[str] = []
        self.files_left = 0  # not examined, because the work or time limit was reached
        self.unfollowed: dict[str, None] = {}  # functions whose callers the limit cut short
        self._work, self._is_bounded, self._share = 0, is_bounded, 1.0
        self._began, self._began_cpu = time.monotonic(), time.thread_time()

    def holders(self, word: str) -> list[str]:
        self.files.require_paths()
        # A file that was named is reported if it is binary, whether or not it has the word.
        list(self.read(self.files.named(), lambda _: []))
        self._work += WORK_PER_GREP
        return self.files.with_word(word)

    def read(
        self,
        paths: Sequence[str],
        read: Callable[[Source], Iterable[Result]],
        *,
        only_code: bool = True,
    ) -> Iterator[Result]:
        for done, path in enumerate(paths):
            try:
                self.files.check()
                is_named = path in self.files.paths
                source = Source.read(path, self.files.cwd, only_code=only_code and not is_named)
                if source.is_binary and is_named:
                    raise UnreadableError("a binary file")
                yield from read(source)
            except UnreadableError as error:
                self.files.errors[f"{path}: {error}"] = None
            except OutOfWorkError:
                self.files_left += len(paths) - done
                return

    def release(self) -> None:
        """Free a large search's trees. They are in cycles, and Python does not know their size."""
        if self._work > _MUCH_WORK:
            gc.collect()

    @contextmanager
    def until_limit(self) -> Iterator[None]:
        """Leave the block if the work runs out, and count the answer as incomplete."""
        try:
            yield
        except OutOfWorkError:
            self.files_left = max(self.files_left, 1)

    def meter(self, work: int) -> None:
        self.files.check()
        if self._is_late(1) or (work and self._is_bounded and self._work > MAX_WORK):
            raise OutOfWorkError
        self._work += work

    def before_file(self) -> None:
        if self._is_late(self._share) or (self._is_bounded and self._work > MAX_WORK * self._share):
            raise OutOfWorkError

    def _is_late(self, share: float) -> bool:
        seconds = MAX_SECONDS * share
        is_late = self._is_bounded and time.monotonic() - self._began > seconds  # quick to read
        return is_late and time.thread_time() - self._began_cpu > seconds


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(islice(names, _MAX_NAMED)) + more


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
