"""Editing an agent's files in a way that can be undone."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hayfork.agent.install import jsonc, receipts, toml
from hayfork.agent.install.receipts import Receipt, digest
from hayfork.system.errors import HayforkError
from hayfork.system.storage import save_for_user


@dataclass(frozen=True, slots=True)
class Change:
    path: Path
    old: str | None  # None if there is no file
    new: str | None
    receipt: Receipt | None
    summary: Sequence[str]  # for --dry-run. A diff would show the user's lines, and any keys

    @classmethod
    def of_whole_file(cls, path: Path, old: str | None, text: str) -> "Change":
        summary = [f"+{line}" for line in text.splitlines()]
        return cls(path, old, text, Receipt(wrote={"": digest(text)}), summary)

    def apply(self) -> None:
        try:
            made = receipts.missing_folders(self.path)
            # Two agents may share a file, which the first one's change has then written.
            if self.new != self.old and (present := read(self.path)) != self.new:
                if present != self.old:
                    raise HayforkError(
                        f"{self.path} was changed by another program; run the command again"
                    )
                if self.new is None:
                    self.path.unlink()
                else:
                    save_for_user(self.path, self.new)
            receipts.record(self.path, self.receipt, made)
        except OSError as error:
            message = f"cannot write {error.filename or self.path}: {error.strerror}"
            raise HayforkError(f"{message}; --dry-run shows the edit to make") from error


class SettingsFile:
    """A draft of a JSON or TOML file. A member's name is its keys, joined by dots."""

    def __init__(self, path: Path) -> None:
        self.path, self.old = path, read(path)
        self._editor = toml if path.suffix == ".toml" else jsonc
        self._bom = "\ufeff" if self.old and self.old.startswith("\ufeff") else ""
        self.text = self._first_text = (self.old or "").removeprefix(self._bom)
        self._summary: list[str] = []
        known = receipts.receipt_of(path)  # damaged receipts must stop all, before any change
        self.receipt = Receipt(is_new=True) if self.old is None else known
        self._removed: dict[str, int] = {}  # what this draft has taken out of `receipt.added`

    def get(self, name: str) -> Any:
        """None if it is not there."""
        return self._on_the_way(self.text, name)[-1]

    def put(self, name: str, value: object) -> None:
        self.text = self._editor.with_member(self.text, _keys(name), value)
        self._summary.append(f"+{name} = {json.dumps(value, ensure_ascii=False)}")

    def claim(self, name: str) -> None:
        """Note a member that is about to be added, with the tables that it needs."""
        tables = self._on_the_way(self.text, name)[1:-1]
        self.receipt.added[name] = len(tables) - tables.count(None)

    def remove(self, name: str) -> None:
        self.text = self._without(self.text, name)
        self._summary.append(f"-{name}")
        self._removed[name] = self.receipt.added.pop(name)

    def offer(self, name: str, value: object) -> None:
        """Set it, unless the user has."""
        if self.get(name) is None:
            self.claim(name)
            self.put(name, value)

    def withdraw(self, name: str, value: object) -> None:
        if name in self.receipt.added and self.get(name) == value:
            self.remove(name)
        self.receipt.added.pop(name, None)

    def change(self) -> Change:
        if not self.receipt.added:
            text = self._respaced(self.text) if self._summary else self.text
            is_spare = self._summary and self.receipt.is_new and text.strip() in ("", "{}")
            is_gone = self.old is None or (is_spare and not self.path.is_symlink())
            new = None if is_gone else self._bom + text
            return Change(self.path, self.old, new, None, self._summary)
        if self._summary:
            ours = self.receipt.added | self._removed
            wanted = self._respaced(self._without(self._first_text, *ours))
            left = self._without(self.text, *self.receipt.added)
            start = _shared_length(left, wanted)
            same = _shared_length(left[start:][::-1], wanted[start:][::-1])
            lost = wanted[start : len(wanted) - same]
            self.receipt.spacing = (digest(left), start, len(left) - same, lost)
        return Change(self.path, self.old, self._bom + self.text, self.receipt, self._summary)

    def _without(self, text: str, *names: str) -> str:
        for name in reversed(names):
            if self._on_the_way(text, name)[-1] is not None:
                kept = (self._removed | self.receipt.added)[name]
                text = self._editor.without_member(text, _keys(name), kept)
        return text

    def _respaced(self, text: str) -> str:
        expected, start, end, lost = self.receipt.spacing or ("", 0, 0, "")
        return text[:start] + lost + text[end:] if digest(text) == expected else text

    def _on_the_way(self, text: str, name: str) -> list[Any]:
        """The top level, each table below it, and the member. None stands for a missing one."""
        try:
            found, keys = [self._editor.parse(text)], _keys(name)
        except (ValueError, RecursionError) as error:
            message = f"{self.path} cannot be parsed, so it is left alone: {error}"
            raise HayforkError(message) from error
        for depth, key in enumerate(keys):
            kind, title = (list, "a list") if jsonc.is_item(key) else (dict, "a table of settings")
            if not isinstance(found[-1], kind) and (found[-1] is not None or not depth):
                what = ".".join(keys[:depth]) or "the top level"
                raise HayforkError(f"{self.path}: {what} is not {title}, so it is left alone")
            if isinstance(found[-1], list):
                items = (each for each in found[-1] if key[1:-1] in json.dumps(each))
                found.append(next(items, None))
            else:
                found.append((found[-1] or {}).get(key))
        return found


def is_as_written(path: Path, present: str, text: str) -> bool:
    """Whether a file holds this `text`, or an earlier install's, however an editor has saved it."""
    present = present.removeprefix("\ufeff").replace("\r\n", "\n")
    return present == text or receipts.receipt_of(path).covers("", present)


def _keys(name: str) -> list[str]:
    return re.findall(r"\[.*\]|[^.]+", name)


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - they are not paths


def read(path: Path, errors: str = "strict") -> str | None:
    try:
        return path.read_bytes().decode(errors=errors)
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise HayforkError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise HayforkError(f"cannot read {path}: {error.strerror}") from error
