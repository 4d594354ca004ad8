"""`hayfork ask` when no server answers it, and `hayfork index --semantic`."""

import contextlib
import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from hayfork.api import ask as api
from hayfork.commands.progress import progress_bar
from hayfork.commands.sizes import shown_size
from hayfork.semantic.command import parser
from hayfork.semantic.command.parser import make_parser
from hayfork.semantic.command.render import AnswerPrinter, message, shown_path
from hayfork.system.errors import HayforkError
from hayfork.system.shells import END_OF_INPUT
from hayfork.system.streams import is_terminal
from hayfork.workspace.text import printable

__all__ = ["build_index", "make_parser", "run"]

# Work that ends sooner than this is not worth a bar.
_BAR_DELAY_SECONDS = 0.5
_LABELS = {"reading": "Reading", "embedding": "Embedding", "asking": "Reading for this answer"}

OnStage = Callable[[str, int, int], None]


def run(words: list[str]) -> int:
    try:
        options = parser.parse(words[1:])
    except parser.AskHelpRequestedError:
        print(make_parser().format_help(), end="")
        return 0
    with _printable_errors():
        cwd = os.getcwd()
        targets, missing = parser.targets_of(options, cwd)
        sys.stderr.write("".join(map(message, missing)))
        (_list_left_out if options.left_out else _ask)(options, targets, cwd)
    return 2 if missing else 0


def build_index(options: Namespace) -> None:
    began = time.monotonic()
    with _printable_errors(), _bars(or_lines=options.serve) as show:
        report = api.index_semantic(
            options.path, index_path=options.index_path, cluster=options.cluster,
            max_cpu=100 if options.max_cpu is None else options.max_cpu, on_progress=show,
        )  # fmt: skip
    sys.stderr.write("".join(map(message, report.notes)))
    print(
        f"Indexed {report.files} files ({report.left_out} left out) as {report.chunks} chunks "
        f"({report.embedded} embedded now, with {printable(report.model)}) "
        f"in {time.monotonic() - began:.1f} s; the index takes {shown_size(report.index_bytes)}"
    )


def _read_question() -> str:
    if is_terminal(sys.stdin):
        advice = f"paste the question, then press {END_OF_INPUT} on a line of its own"
        sys.stderr.write(message(advice))
    return parser.read_question(sys.stdin.buffer)


def _ask(options: Namespace, targets: list[Path], cwd: str) -> None:
    if options.query == parser.FROM_STDIN:
        options.query = _read_question()
    question = parser.question_of(options, cwd, os.environ)
    with _bars() as show:
        answer = api.answer_in(
            question, targets, [cwd], options.index_path, partial(show, "asking")
        )
    printer = AnswerPrinter(options, cwd, os.environ, terminal=is_terminal(sys.stdout))
    # UTF-8 in any locale, as from the server.
    sys.stdout.buffer.write(printer.stdout(answer).encode())
    sys.stdout.flush()
    sys.stderr.write(printer.stderr(answer))


def _list_left_out(options: Namespace, targets: list[Path], cwd: str) -> None:
    from hayfork.semantic.alone import left_out

    with _bars() as show:
        root, found = left_out(targets, options.index_path, partial(show, "reading"))
    reasons = {shown_path(str(root), path, cwd): reason for path, reason in found.items()}
    if options.json:
        return print(json.dumps(reasons))
    for path, reason in reasons.items():
        print(printable(path if options.quiet else f"{path}: {reason}"))
    if reasons and not options.quiet:
        sys.stdout.flush()
        print(
            "hayfork: to index any of these, add a glob to the setting ask_include", file=sys.stderr
        )


@contextlib.contextmanager
def _bars(*, or_lines: bool = False) -> Iterator[OnStage]:
    """One bar for each stage, in turn."""
    began = time.monotonic()
    bars: dict[str, Callable[[int, int], None] | None] = {}
    with contextlib.ExitStack() as current:

        def show(stage: str, done: int, total: int) -> None:
            is_due = stage == "embedding" or time.monotonic() - began > _BAR_DELAY_SECONDS
            if stage not in bars and is_due:
                current.close()
                label = _LABELS.get(stage, stage)
                bars[stage] = current.enter_context(progress_bar(label, or_lines=or_lines))
            if bar := bars.get(stage):
                bar(done, total)

        yield show


@contextlib.contextmanager
def _printable_errors() -> Iterator[None]:
    """Escape control characters in errors, which may quote a file's name."""
    try:
        yield
    except HayforkError as error:
        raise HayforkError(printable(str(error))) from error
    except FileNotFoundError as error:
        raise HayforkError(f"{error.filename or 'the working folder'} is gone") from error
