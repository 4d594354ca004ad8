"""Answering questions in a worker, which keeps each tree's chunks and vectors between them."""

import contextlib
import json
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.routes.request import Request
from hayfork.semantic import asking
from hayfork.semantic.background import BackgroundIndexer, Job
from hayfork.semantic.command import parser
from hayfork.semantic.command.render import AnswerPrinter, message
from hayfork.semantic.indexing.feed import News, WalkingFeed
from hayfork.semantic.question import Answer, Question
from hayfork.semantic.searcher import SemanticSearcher
from hayfork.semantic.trees import Part, divided
from hayfork.server.feed import ChangeReport
from hayfork.server.requests import Frame, json_frame
from hayfork.system import protocol
from hayfork.system.daemon.connection import Connection
from hayfork.system.errors import HayforkError
from hayfork.system.settings import load_settings

# A tree this small is walked for each question. That adds about 10 ms, whereas loading the text
# index may take 125 MB.
_WALKED_FILES = 100
# How many of one question's trees are indexed in the background at once. They share one model.
_TREES_AT_WORK = 2


class ServerFeed:
    """Walks the tree whenever the server cannot list it, as while Numba compiles."""

    def __init__(self, server: str, folder: Path, fallback: WalkingFeed) -> None:
        self.fallback = fallback
        self._server, self._folder = server, folder
        self._number, self._listed, self._is_large = -1, frozenset[str](), False

    def news(self) -> News:
        report = self._report(str(self._number))
        self._number = -1 if report.number is None else report.number
        if report.number is None:
            news = self.fallback.news()
            self._is_large = len(news.listed) > _WALKED_FILES
            return news
        if report.listed is not None:
            self._listed = frozenset(_names(report.listed))
        return News(self._listed, None if report.suspects is None else _names(report.suspects))

    def is_watching(self) -> bool:
        return self._report("").is_watching

    def links(self, listed: frozenset[str], seconds: float) -> list[str]:
        return self.fallback.links(listed, seconds)

    def _report(self, seen: str) -> ChangeReport:
        if self.fallback.flags:
            return ChangeReport()
        # A folder whose repositories are trees of their own is not worth an index of everything.
        wants_index = self._is_large and not self.fallback.exclude
        words = str(self._folder), seen, "index" if wants_index else ""
        with contextlib.suppress(OSError):
            fields = [b"news", *map(os.fsencode, words)]
            frame = protocol.exchange(self._server, fields, protocol.GIVE_UP_SECONDS)
            if frame and frame[0] == protocol.REPLY and frame[1] != b"{}":
                report: ChangeReport = pickle.loads(frame[1])
                return report
        return ChangeReport()


@dataclass(slots=True)
class AskedTree:
    feed: ServerFeed
    searcher: SemanticSearcher
    background: BackgroundIndexer


class Asking:
    def __init__(self, server: str, is_busy: Callable[[], bool]) -> None:
        self._server, self._is_busy = server, is_busy
        self._trees: dict[str, AskedTree] = {}  # by index folder
        self._lock = threading.Lock()

    def command(self, request: Request, connection: Connection) -> Frame:
        """Run all of `hayfork ask` here, so that the client need import nothing."""
        try:
            options = parser.parse(request.args)
            targets, missing = parser.targets_of(options, request.cwd)
            if options.left_out or options.query == parser.FROM_STDIN or missing:
                raise NeedsScan("the client has more to do")
            index_path = options.index_path and os.path.join(request.cwd, options.index_path)
            question = parser.question_of(options, request.cwd, request.env)
            answer = self._answer(question, targets, [request.cwd], index_path, request)
        except parser.AskHelpRequestedError as error:
            raise NeedsScan("the client prints the help") from error
        except HayforkError as error:
            connection.err(message(str(error)).encode())
            return protocol.EXIT, b"\2"
        printer = AnswerPrinter(
            options, request.cwd, request.env, terminal=request.stdout == "terminal"
        )
        connection.out(printer.stdout(answer).encode())
        connection.err(printer.stderr(answer).encode())
        return protocol.EXIT, b"\0"

    def question(self, request: Request, _: Connection) -> Frame:
        sent = json.loads(request.args[0])
        question, targets = (
            msgspec.convert(sent["question"], Question),
            [*map(Path, sent["targets"])],
        )
        try:
            answer = self._answer(question, targets, sent["starts"], sent["index_path"], request)
        except HayforkError as error:
            return json_frame({"error": str(error)})
        return json_frame({"answer": asdict(answer)})

    def status(self, folder: str) -> dict[str, object]:
        if not (tree := self._trees.get(os.path.realpath(folder))):
            return {}
        fault = tree.searcher.fault or next(iter(tree.background.notes), None)
        work = {"is_working": tree.background.is_working, "notes": [fault] if fault else []}
        return tree.background.progress | work

    def forget(self, folder: str) -> bool:
        """Returns whether any tree is left."""
        if tree := self._trees.pop(os.path.realpath(folder), None):
            tree.background.close()
        return bool(self._trees)

    def close(self) -> None:
        for folder in list(self._trees):
            self.forget(folder)

    def _answer(
        self, question: Question, targets: Sequence[Path], starts: Sequence[str],
        index_path: str | None, request: Request,
    ) -> Answer:  # fmt: skip
        if request.env.get("HOME") != os.environ.get("HOME"):
            raise NeedsScan("the client has another home folder")
        settings, asked = load_settings(request.env), dict[Path, AskedTree]()

        @contextlib.contextmanager
        def searcher_of(part: Part) -> Iterator[SemanticSearcher]:
            tree = asked[part.tree.root] = self._load(part, request)
            yield tree.searcher

        division = divided(targets, question, index_path, settings)
        answer, unfinished = asking.ask(division, question, starts, settings, searcher_of)
        parts = division.parts
        if len(parts) > 1:  # those at work come first, so that they are chosen until they finish
            at_work = {root: tree.background.is_working for root, tree in asked.items()}
            parts = sorted(unfinished, key=lambda part: not at_work[part.tree.root])
        for part in parts[:_TREES_AT_WORK]:
            rules, paths = part.rules(settings, question), part.tree.scopes(part.targets)
            job = Job(rules, lambda: load_settings(request.env), paths)
            asked[part.tree.root].background.work_for(job, vectors=question.profile != "lexical")
        return answer

    def _load(self, part: Part, request: Request) -> AskedTree:
        """Only the server decides whether a tree is kept. If not, the client answers."""
        location, key = part.tree, os.path.realpath(part.tree.index_folder)
        fields = protocol.request(
            b"load", str(location.root), ["ask", ""], str(location.index_folder), env=request.env
        )
        frame = protocol.exchange(self._server, fields, protocol.GIVE_UP_SECONDS)
        if not frame or frame[0] != protocol.REPLY:
            raise NeedsScan(os.fsdecode(frame[1]) if frame else "the server is stopping")
        walker = asking.walker(part)
        with self._lock:
            if not (tree := self._trees.get(key)):
                feed = ServerFeed(self._server, location.index_folder, walker)
                searcher = SemanticSearcher(location, feed, has_server=True)
                background = BackgroundIndexer(searcher, self._is_busy)
                tree = self._trees[key] = AskedTree(feed, searcher, background)
        tree.feed.fallback = walker
        return tree


def _names(joined: bytes) -> list[str]:
    return os.fsdecode(joined).split("\0")[:-1]
