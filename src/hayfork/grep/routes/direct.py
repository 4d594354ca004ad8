"""The direct route: read only the candidate blocks, and print what ripgrep would.

A file that the kernel cannot be sure of is left to ripgrep, whose output is appended.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from hayfork.grep.arguments import Arguments, as_utf8
from hayfork.grep.index.arrays import mask_of
from hayfork.grep.index.paths import Ids
from hayfork.grep.kernels import records, scan
from hayfork.grep.kernels.printing import JSON, QUIET
from hayfork.grep.live.tree import Tree
from hayfork.grep.routes.answer import DirectAnswer
from hayfork.grep.routes.candidates import Candidates, share_of_files, stdout_in_tree
from hayfork.grep.routes.file_list import print_files
from hayfork.grep.routes.matcher import Matcher
from hayfork.grep.routes.narrowed import leftover_command, require_no_late_nul
from hayfork.grep.routes.request import Command, Output, Request
from hayfork.grep.routes.scanner import MAX_PIECE_BYTES, Scanner
from hayfork.grep.routes.style import NotDirectError, Style, resolve_style
from hayfork.grep.selection.chosen import Chosen

# The kernel makes a pass for each literal, and ripgrep one for all. Beyond both of these limits
# ripgrep is faster.
_FEW_LITERALS, _FEW_BLOCKS = 32, 8192
# With no literal to look for, or with long repeats whose every match is shown, ripgrep may be
# faster on more blocks than these, in this share of the files.
_FEW_UNPOINTED_BLOCKS, _FEW_SLOW_BLOCKS, _MAX_SHARE = 2048, 128, 0.25
# A line's whole output is held in memory. It grows with the matches, most of all in `--vimgrep`.
_REPEATED_LINE_BYTES, _MARKED_LINE_BYTES = 12 << 10, 256 << 10
_MAX_RIPGREP_RUNS = 4
_BOM_BYTES = 3


@dataclass(frozen=True, slots=True)
class DirectSearch:
    tree: Tree
    request: Request
    arguments: Arguments
    style: Style
    matcher: Matcher

    @classmethod
    def prepare(
        cls, tree: Tree, request: Request, arguments: Arguments, *, is_one_file: bool = False
    ) -> "DirectSearch":
        """Raises NotDirectError unless the whole request is understood."""
        style = resolve_style(arguments, request, is_one_file=is_one_file)
        if style.mode == JSON and not all(map(_is_utf8, arguments.paths)):
            raise NotDirectError("a path is not UTF-8")
        if style.inverts and (
            style.color or style.is_sorted or stdout_in_tree(tree, request.stdout)
        ):
            raise NotDirectError("the files with no match are coloured, sorted or written here")
        return cls(tree, request, arguments, style, Matcher(tree.site.ripgrep, arguments, style))

    def run(self, found: Sequence[Candidates], output: Output) -> tuple[int, int]:
        """Returns the exit code, and how many files were left to ripgrep.

        Raises NotDirectError, before any output, if ripgrep would search them all sooner.
        """
        self._require_gain(found)
        if self.style.is_sorted:
            require_no_late_nul(found)
        if self.style.inverts and any(each.scope.is_file for each in found):
            raise NotDirectError("a file is named")
        parts = [self.divided(candidates) for candidates in found]
        if self.tree.site.dialect.replaces_controls:
            self._require_plain_names(parts)
        # Made first, so that a name which no glob can match leads to a scan, not to an error.
        commands = [self._command_for(part, part.unread) for part in parts]
        has_folder = not all(part.scope.is_file for part in parts)
        self._require_few_runs(list(compress(parts, commands)), has_folder=has_folder)
        answer = DirectAnswer(
            self.request, self.style, output, shows_messages=self.arguments.shows_messages
        )
        # A missing path is reported first, as by ripgrep, in case the reader does not stay.
        turns = zip(parts, commands, strict=True)
        for part, command in sorted(
            turns, key=lambda each: not (each[1] and each[0].scope.is_file)
        ):
            if self.style.is_sorted and not part.scope.is_file:
                self._search_in_order(part, answer)
            elif not answer.is_settled:
                self._search(part, command, answer)
        bad_links = [message for part in parts for message in part.chosen.asked.bad_links]
        return answer.end(bad_links), answer.left

    def _require_gain(self, found: Sequence[Candidates]) -> None:
        matcher = self.matcher
        if matcher.literal_count > _FEW_LITERALS:
            most_blocks, most_share, why = _FEW_BLOCKS, 0.0, f"{matcher.literal_count} literals"
        elif matcher.has_slow_spans:
            most_blocks, most_share, why = _FEW_SLOW_BLOCKS, _MAX_SHARE, "long repeats"
        elif not (matcher.literal_count or matcher.has_texts):
            most_blocks, most_share, why = _FEW_UNPOINTED_BLOCKS, _MAX_SHARE, "no literals"
        else:
            return
        blocks = sum(candidates.pieces["blocks"].sum() for candidates in found)
        if blocks > most_blocks and share_of_files(found) > most_share:
            raise NotDirectError(f"the pattern has {why}, and there is much text to read")

    def _require_plain_names(self, parts: Sequence[Candidates]) -> None:
        """A file that is left to ripgrep may be named on stderr, which may be a terminal too."""
        for part in parts:
            ids = part.files() if self.request.stdout == "terminal" else part.unread
            names = part.scope.printed(self.tree.paths, ids) if len(ids) else b""
            if self.tree.site.dialect.may_alter(part.scope.operand + b"\0" + names):
                raise NotDirectError("a file's name holds a control character")

    def _require_few_runs(self, parts: Sequence[Candidates], *, has_folder: bool) -> None:
        """`parts` are those that need ripgrep."""
        style = self.style
        if sum(len(part.unread) if style.is_sorted else 1 for part in parts) > _MAX_RIPGREP_RUNS:
            raise NotDirectError("the server would have to start ripgrep many times")
        for part in parts:
            if style.is_sorted and part.chosen.asked.denied:
                raise NotDirectError("a folder cannot be read")
            # With -q, ripgrep reports a missing path even if an earlier one has a match.
            if part.scope.is_file and (style.keeps_order or style.mode == QUIET or not has_folder):
                raise NotDirectError("a named file is missing, binary, or not indexed as it is")

    def divided(self, found: Candidates) -> Candidates:
        """The same, with the files that only ripgrep can search moved to `unread`."""
        style, pieces = self.style, found.pieces
        if not len(pieces):
            return found
        if style.max_file_bytes is not None and not found.scope.is_file:
            sizes = pieces["size"] + np.where(pieces["flags"] & records.HAS_BOM, _BOM_BYTES, 0)
            is_decoded = pieces["flags"] & (records.UTF16 | records.LONG_LINE) != 0
            pieces = pieces[(sizes <= style.max_file_bytes) | is_decoded]
        awkward = records.UTF16 | records.HAS_NUL | records.LONG_LINE | self.matcher.awkward
        if style.mode == JSON:
            awkward |= records.NOT_UTF8
        aside = pieces["flags"] & awkward != 0
        too_large = pieces["end"] - pieces["lead"] > MAX_PIECE_BYTES
        if style.shows_every_match:
            widest = _REPEATED_LINE_BYTES if style.per_match else _MARKED_LINE_BYTES
            too_large |= pieces["widest"] > min(widest, self.matcher.max_line_bytes or widest)
        if too_large.any():
            aside |= np.isin(pieces["path"], pieces["path"][too_large])
        if not aside.any():
            return Candidates(found.chosen, pieces, found.unread)
        left = np.union1d(pieces["path"][aside], found.unread)
        return Candidates(found.chosen, pieces[~aside], left)

    def _search(self, part: Candidates, command: Command | None, answer: DirectAnswer) -> None:
        if self.style.inverts:
            self._print_ruled_out(part, answer)
        left, changed_before = part.unread, answer.totals["files_changed"]
        if len(part.pieces):
            scanner = Scanner(self.tree, part, self.style, self.matcher, answer.printer)
            scanner.run(answer.totals, gives_way=self.request.gives_way)
        if answer.totals["files_changed"] > changed_before:
            changed = part.pieces["path"][part.pieces["flags"] & scan.CHANGED != 0]
            command = self._command_for(part, left := np.concatenate((left, changed)))
        if command and not answer.is_settled:
            answer.add_ripgreps(command, 1 if part.scope.is_file else len(left))

    def _print_ruled_out(self, part: Candidates, answer: DirectAnswer) -> None:
        others = mask_of(part.chosen.files(), len(self.tree.paths))
        others[part.files()] = False
        if others.any():
            print_files(self.tree, [Chosen(part.scope, others)], self.style, answer.printer.output)
            answer.totals["files_matched"] += 1

    def _search_in_order(self, part: Candidates, answer: DirectAnswer) -> None:
        def in_turn(path_id: int) -> None:
            if command := self._command_for(part, np.array([path_id], np.int32)):
                answer.add_ripgreps(command, 1)

        # A file for ripgrep gets an empty piece with an impossible stamp, so that the kernel
        # reports it as changed at its place in the order.
        stand_ins = np.zeros(len(part.unread), records.PIECE)
        stand_ins["path"], stand_ins["stamp"] = part.unread, -1
        if len(pieces := np.concatenate((part.pieces, stand_ins))):
            ids, file_of_piece = np.unique(pieces["path"], return_inverse=True)
            places = np.argsort(self.tree.paths.order(ids))
            part.pieces = pieces[np.argsort(places[file_of_piece], kind="stable")]
            scanner = Scanner(self.tree, part, self.style, self.matcher, answer.printer, in_turn)
            scanner.run(answer.totals)

    def _command_for(self, part: Candidates, ids: Ids) -> Command | None:
        is_unknown = part.scope.is_file and not part.chosen.possible.any()
        if not (len(ids) or part.chosen.asked.denied or is_unknown):
            return None
        flags = [*self.style.terminal_flags(), "--messages"]
        return leftover_command(self.tree, self.arguments, part.chosen, ids, flags)


def _is_utf8(path: str) -> bool:
    return as_utf8(path).encode(errors="replace") == os.fsencode(path)
