"""What is indexed, where the index is kept, and which ripgrep and settings are used."""

from collections.abc import Sequence
from dataclasses import dataclass

from hayfork.settings import Settings
from hayfork.workspace.location import TreeLocation


@dataclass(frozen=True, slots=True)
class Site(TreeLocation):
    exclude: Sequence[str]
    ripgrep: str
    settings: Settings
