"""Keeping secrets off a page. A match in one keeps its path and line, so no answer looks empty."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

from hayfork.system.files import slashed
from hayfork.tools.collectors import Entry
from hayfork.workspace import secrets
from hayfork.workspace.policy import Policy
from hayfork.workspace.text import decode, start_of

_MAX_READ_BYTES = 32 << 20


class Hider:
    """For one call. It looks only at the files on the page, and reads few of them."""

    def __init__(self, policy: Policy, named: Sequence[str]) -> None:
        self._cwd, self._bases, self._named = slashed(policy.cwd), policy.bases, named
        self._is_secret, self._keys = cache(self._judge), cache(self._read_keys)

    def shown(self, entry: Entry) -> Entry:
        if entry.line is None or entry.text is None:
            return entry
        text = self._text(entry.path, entry.text)
        return entry if text is entry.text else replace(entry, text=text)  # which is slow

    def hides(self, path: str, word: str) -> bool:
        return self._text(path, word) != word

    def _text(self, path: str, text: str) -> str:
        if self._is_secret(path):
            return secrets.HIDDEN
        for word in secrets.key_like_words(text):
            if any(word in key for key in self._keys(path)):
                text = text.replace(word, secrets.HIDDEN)
        return text

    @cached_property
    def _linked(self) -> set[secrets.FileId]:
        return secrets.secret_files({*map(slashed, self._bases)}, map(self._whole, self._named))

    def _whole(self, path: str) -> str:
        return slashed(os.path.join(self._cwd, path.removeprefix("./")))

    def _judge(self, path: str) -> bool:
        path = self._whole(path)
        is_linked = bool(self._linked) and secrets.file_id(path) in self._linked
        if is_linked or secrets.has_secret_name(path):
            return True
        if secrets.is_source(path):  # saves reading it
            return False
        return secrets.has_secret_text(path, decode(start_of(path, secrets.JUDGED_CHARACTERS)))

    def _read_keys(self, path: str) -> list[str]:
        return secrets.private_keys(decode(start_of(self._whole(path), _MAX_READ_BYTES)))
