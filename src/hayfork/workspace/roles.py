"""What a file is for: a test, an example, another project's code or a generator's output.

Paths have slashes, and start at the top of the file's repository.
"""

import re

_TEST = re.compile(
    r"(?:^|/)(?:_*tests?_*|specs?|testdata|test[-_]\w+|\w+[-_.]tests?|e2e|_*mocks?_*"
    r"|_*fixtures_*|(?-i:\w*[a-z]Tests?))/"
    r"|(?:^|/)(?:test[-_][^/]*|tests|conftest)\.\w+$"
    r"|(?:[-_.](?:tests?|spec|unittest)|(?-i:[a-z0-9]Tests?))\.\w+$"
    # In other languages `ConnectionSpec` and `CipherSuite` are ordinary classes.
    r"|(?-i:[a-z0-9](?:Spec|Suite))\.(?:scala|groovy)$",
    re.IGNORECASE,
)
# Not Java's `com/example/`.
_EXAMPLE = re.compile(
    r"(?:^|/)(?<!com/)(?<!org/)(?:_?examples?|samples?|demos?|bench(?:es|marks?)?|docs?_src)/",
    re.IGNORECASE,
)
_SUPPORT = re.compile(r"(?:^|/)(?:testing|docs?|dist)/|^(?:\./)?(?:tools|scripts)/", re.IGNORECASE)
_INSTALLED = r"node_modules|bower_components|(?:site|dist)-packages|(?-i:Pods|Carthage)"
_DEPENDENCY = re.compile(rf"/(?:{_INSTALLED}|\.?venv|\.tox)(?:/|\Z)")
_VENDORED_FOLDER = re.compile(
    rf"(?:^|/)({_INSTALLED}|_vendor|_?vendored|venv(?=/(?:bin|lib)/))/", re.IGNORECASE
)
# A project may also give these names to its own code about its vendors and third parties.
_VENDOR = r"(?:^|/)(?:vendor|(?:third|3rd)[-_]?party)/"
_VENDOR_FOLDER = re.compile(_VENDOR, re.IGNORECASE)
COMPOSER_MARK = "composer/installed.json"
# What Go, Composer and Python's `vendoring` write there; or another project's own papers. A licence
# in the folder itself may be that of a workspace's package with the name.
_VENDORING_MARK = re.compile(
    rf"(.*?{_VENDOR})(?:modules\.txt|vendor\.txt|{re.escape(COMPOSER_MARK)}|(.+/)"
    r"(?:(?:(?:mit-|un)?licen[cs]e|copying)(?-i:[-.][A-Z\d]+)*(?:\.md|\.txt|\.rst)?"
    r"|\.cargo-checksum\.json))\Z",
    re.IGNORECASE,
)
_GENERATED_FOLDER = re.compile(r"(?:^|/)(__generated__|__snapshots__|__pycache__)/")
_GENERATED_NAME = re.compile(
    r"(?:\.lock|\.lockb|-lock\.(?:json|yaml)|\.lock\.json|npm-shrinkwrap\.json|go\.sum"
    r"|\.(?:js|css|mjs|ts)\.map|\.snap|\.pb(?:\.gw)?\.(?:go|cc|h|swift)|_pb2(?:_grpc)?\.pyi?"
    r"|[._]generated\.\w+|\.(?:g|freezed)\.dart|\.(?:g|designer)\.cs|\.pbxproj|\.svg)$",
    re.IGNORECASE,
)
_MINIFIED_NAME = re.compile(r"[.-]min\.(?:m?js|css)$", re.IGNORECASE)
# Only in a comment at the top, so that a generator which prints such a line is not taken for one.
_GENERATED_MARK = re.compile(
    r"^[ \t]*(?://|#|/?\*|<!--|--|;|\"\"\").{0,200}?(?:@generated\b|<auto-?generated"
    r"|\bgenerated\b.{0,200}\bdo not (?:edit|modify)|\bdo not (?:edit|modify)\b.{0,200}generated"
    r"|\bthis (?:file|code) (?:is|was|has been) (?:auto(?:matically |-)?|machine.)generated)",
    re.IGNORECASE | re.MULTILINE,
)
_MARK_LINES = 25
_MINIFIED_LINE_CHARS = 500  # on average
_MINIFIED_FILE_CHARS = 2000


def is_test(path: str) -> bool:
    """A test, or its mocks and fixtures."""
    return _TEST.search(path) is not None


def is_example(path: str) -> bool:
    return _EXAMPLE.search(path) is not None


def is_side_code(path: str) -> bool:
    """Anything but the project's own main code."""
    is_others = may_be_vendored(path) or generated_by_name(path)
    return is_test(path) or is_example(path) or bool(_SUPPORT.search(path) or is_others)


def is_dependency(path: str) -> bool:
    """Whether it is a folder of installed packages, or is in one. The path may be absolute."""
    return _DEPENDENCY.search(f"/{path}") is not None


def may_be_vendored(path: str) -> bool:
    """By a folder's name alone."""
    return bool(_VENDOR_FOLDER.search(path) or _VENDORED_FOLDER.search(path))


def folder_marked_vendored(path: str) -> str:
    """The folder that this file shows to be another project's, with a final slash; or empty."""
    mark = _VENDOR_FOLDER.search(path) and _VENDORING_MARK.match(path)
    return "".join(mark.groups("")) if mark else ""


def vendored_by_name(path: str) -> str:
    """The word "vendored" and the evidence, or else empty."""
    folder = _VENDORED_FOLDER.search(path)
    return f"vendored: it is under {folder[1]}/" if folder else ""


def generated_by_name(path: str) -> str:
    """Whether it is generated or minified: that word and the evidence, or else empty."""
    if folder := _GENERATED_FOLDER.search(path):
        return f"generated: it is under {folder[1]}/"
    if ending := _GENERATED_NAME.search(path):
        return f"generated: its name ends in {ending[0]}"
    if ending := _MINIFIED_NAME.search(path):
        return f"minified: its name ends in {ending[0]}"
    return ""


def origin_by_text(code: str) -> str:
    """As `generated_by_name`."""
    head = code[:4000].lower()
    if "generated" in head and _GENERATED_MARK.search("\n".join(head.split("\n")[:_MARK_LINES])):
        return "generated: a comment at its top says so"
    line_chars = len(code) // (code.count("\n") + 1)
    if len(code) > _MINIFIED_FILE_CHARS and line_chars > _MINIFIED_LINE_CHARS:
        return f"minified: its lines average {line_chars:,} characters"
    return ""
