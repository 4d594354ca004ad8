"""Searching a folder of installed packages that a call names.

The project's ignore rules are not about what is inside one: `dist/`, or a virtual environment's
`*`, would hide the very code that is wanted.
"""

import glob
import os
import re


def linked_packages(folder: str) -> list[str]:
    """The links in `node_modules` or one of its scopes. pnpm installs every package as one."""
    if not re.search(r"[/\\]node_modules(?:[/\\]@[^/\\]+)?\Z", folder):
        return []
    names = (name for each in ("*", "@*/*") for name in glob.glob(each, root_dir=folder))
    paths = (os.path.join(folder, name) for name in names)
    return sorted(path for path in paths if os.path.realpath(path) != path and os.path.isdir(path))
