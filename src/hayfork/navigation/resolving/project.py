"""The files that names may lead to, and which file or folder an import means."""

import functools
import gc
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from hayfork.navigation.files import Files
from hayfork.navigation.resolving.rules import RULES, STANDARD_MODULES, family_of
from hayfork.navigation.resolving.units import Unit
from hayfork.navigation.source import Source, UnreadableError
from hayfork.navigation.work import WORK_PER_FILE, WORK_PER_GREP
from hayfork.syntax.parsing import Meter

# A module is a path, or one of these.
LIBRARY, UNKNOWN = "<library>", "<unknown>"
_MAX_HELD_BYTES = 200 << 20
_TREE_BYTES = 30  # for each byte parsed
_MAX_DECLARING_FILES = 40
_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".d.ts", ".vue", "")
_NODE_MODULES = re.compile(
    r"node:|(?:assert|buffer|child_process|crypto|events|fs|https?|net|os|path|stream|url|util)\b"
)
_RUST_ROOTS = ("lib.rs", "main.rs")
_RUST_TARGETS = ("tests", "examples", "benches")


class Project:
    """For one search. Paths are absolute, with slashes."""

    def __init__(self, files: Files, meter: Meter) -> None:
        self.files, self.whole, self._meter = files, files.whole, meter
        self._units: dict[str, Unit | None] = {}
        self._sources: dict[str, Source] = {}
        self._held_bytes = 0
        self.declaring = functools.cache(self._declaring)
        self._jvm_package = functools.cache(self._find_jvm_package)
        self.module = functools.cache(self._module)
        self._entries = functools.cache(self._list)
        self._text = functools.cache(self._read)
        self._manifests = functools.cache(self._find_manifests)

    def meter(self, work: int) -> None:
        self._meter(work)
        self._held_bytes += work * _TREE_BYTES

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source.read(path, self.files.cwd)
            self._held_bytes += len(self._sources[path].data)
        return self._sources[path]

    def unit(self, path: str) -> Unit | None:
        """None if it cannot be read, or its language has no rules."""
        if path not in self._units:
            self._meter(WORK_PER_FILE)
            self._units[path] = None
            with suppress(UnreadableError):
                is_allowed = path in self._sources or self.files.may_read(path)
                if is_allowed and (source := self.source(path)).language in RULES:
                    self._units[path] = Unit(path, source, self.meter)
        return self._units[path]

    def units(self, paths: Iterable[str]) -> Iterator[Unit]:
        """Those that have one. A path may be as the search spells it."""
        return filter(None, (self.unit(self.whole(path)) for path in paths))

    def make_room(self, forget: Callable[[], None]) -> None:
        """Drop the files if there are too many. `forget` drops what refers to them."""
        if self._held_bytes > _MAX_HELD_BYTES:
            self._sources, self._units, self._held_bytes = {}, {}, 0
            forget()
            gc.collect()  # nodes and their parents hold each other

    def in_package(self, folder: str, name: str) -> Iterator[Unit]:
        """The files of a Go package that may declare a name."""
        paths = (f"{folder}/{each}" for each in sorted(self._entries(folder)))
        units = (self.unit(path) for path in paths if path.endswith(".go"))
        return (unit for unit in units if unit and unit.may_declare(name))

    def in_jvm_package(self, package: str, name: str, user: str) -> list[Unit]:
        """The files of a Java or Kotlin package that may declare a name. `user` is a language."""

        def among(paths: Iterable[str]) -> list[Unit]:
            return [unit for unit in self.units(paths) if unit.package == package]

        # Java has a public type in the file of its name, which saves a search for the package.
        own = among([*self._named(f"{name}.java"), *self._named(f"{name}.kt")])
        # Kotlin may also mean a function of that name, in any file.
        for unit in (each for each in own if each.source.language == user == "java"):
            if any("public" in each.heading for each in unit.bindings(name)):
                return own
        return [unit for unit in among(self._jvm_package(package)) if unit.may_declare(name)]

    def file_among(self, *paths: str) -> str:
        """The first that is a file, with its name in that letter case. Else empty."""
        for path in paths:
            folder, name = posixpath.split(path)
            if name in self._entries(folder) and os.path.isfile(path):
                return path
        return ""

    def python_module(self, path: str) -> str:
        found = self.file_among(f"{path}/__init__.py", f"{path}.py", f"{path}.pyi")
        return found or (path if self._entries(path) else "")

    def rust_root(self, path: str) -> str:
        """The top file of a file's crate."""
        above, kind = posixpath.split(posixpath.dirname(path))
        is_program = kind == "bin" and above.endswith("/src")
        if is_program or (kind in _RUST_TARGETS and self.file_among(f"{above}/Cargo.toml")):
            return path
        for folder in _folders_above(path):
            if found := self.file_among(*(f"{folder}/{name}" for name in _RUST_ROOTS)):
                return path if posixpath.basename(path) in _RUST_ROOTS else found
        return UNKNOWN

    def rust_parent(self, path: str) -> str:
        folder = posixpath.dirname(path.removesuffix("/mod.rs"))
        names = (f"{folder}/{name}" for name in ("mod.rs", *_RUST_ROOTS))
        return self.file_among(f"{folder}.rs", *names) or UNKNOWN

    def rust_child(self, path: str, names: list[str]) -> str:
        is_index = path.endswith("/mod.rs") or self.rust_root(path) == path
        child = "/".join([posixpath.dirname(path) if is_index else path[:-3], *names])
        return self.file_among(f"{child}.rs", f"{child}/mod.rs") or UNKNOWN

    def _find_jvm_package(self, package: str) -> list[str]:
        # Unlike `package\s+`, each alternative has a rare literal for the index.
        regex = rf"package (?:{re.escape(package)}(?:[^.A-Za-z0-9_]|$)|[ \t])|package\t"
        self._meter(WORK_PER_GREP)
        paths = self.files.with_match(regex) if package.isascii() else self.files.with_word(package)
        return [path for path in paths if family_of(path) == "jvm"]

    def _declaring(self, name: str, language: str) -> list[str] | None:
        """The files with a line that may declare a name. None if they are too many."""
        rules = RULES[language]
        regex = rules.declares.replace("{}", re.escape(name)).replace("[^{", r"[^\n{")
        self._meter(WORK_PER_GREP)
        if name.isascii():  # a comment inside a C declaration may be in any encoding
            paths = self.files.with_match(regex, as_bytes=rules.family == "c")
        else:
            paths = self.files.with_word(name)
        paths = [path for path in paths if family_of(path) == rules.family]
        return paths if len(paths) <= _MAX_DECLARING_FILES else None

    def _module(self, family: str, name: str, folder: str) -> str:
        """What an import in a folder means. It is the library's only if nothing here fits."""
        if family == "python":
            return self._python(name, folder)
        if family == "javascript":
            return self._javascript(name, folder)
        if family == "go":
            return self._go(name, folder)
        for crate, home in self._manifests("Cargo.toml", r'(?m)^name\s*=\s*"(.+)"'):
            if crate.replace("-", "_") == name:
                return self.file_among(f"{home}/src/lib.rs") or UNKNOWN
        return LIBRARY

    def _python(self, name: str, folder: str) -> str:
        below = name.lstrip(".").replace(".", "/")
        if dots := len(name) - len(name.lstrip(".")):
            path = posixpath.normpath(f"{folder}/{'../' * (dots - 1)}{below}")
            return self.python_module(path) or UNKNOWN
        first = name.partition(".")[0]
        for top in _folders_above(f"{folder}/"):
            if "__init__.py" not in self._entries(top):
                for home in (top, f"{top}/src", f"{top}/lib"):
                    is_here = not self._entries(home).isdisjoint([first, f"{first}.py"])
                    found = self.python_module(f"{home}/{below}") if is_here else ""
                    if found.endswith((".py", ".pyi")):
                        return found
        if first in STANDARD_MODULES:
            return LIBRARY
        # Any folder may be on the search path.
        endings = f"/{below}.py", f"/{below}/__init__.py"
        named = (path for each in endings for path in self._named(posixpath.basename(each)))
        fitting = [path for path in named if path.endswith(endings)]
        if len(fitting) == 1:
            home = re.sub(rf"/{re.escape(below)}(?:/__init__)?\.py$", "", fitting[0])
            if not self.file_among(f"{home}/__init__.py"):
                return fitting[0]
        return UNKNOWN if fitting or first in self._folder_names else LIBRARY

    def _javascript(self, name: str, folder: str) -> str:
        if name.startswith("."):
            return self._script(f"{folder}/{name}") or UNKNOWN
        if _NODE_MODULES.match(name) and name.count("/") < 2 and "-" not in name:
            return LIBRARY
        package, rest = re.findall(r"((?:@[^/]*/)?[^/]*)/?(.*)", name)[0]
        is_listed = False
        for top in _folders_above(f"{folder}/"):
            for config in ("tsconfig.json", "tsconfig.base.json", "jsconfig.json"):
                if found := self._configured(name, top, self._text(f"{top}/{config}")):
                    return found
            manifest = self._text(f"{top}/package.json")
            with suppress(ValueError, AttributeError, RecursionError):
                if json.loads(manifest).get("name") == package:
                    return self._entry(top, rest)
            is_listed = is_listed or f'"{package}":' in manifest.replace('" :', '":')
        packages = self._manifests("package.json", r'"name"\s*:\s*"(.+?)"')
        if homes := [home for each, home in packages if each == package]:
            return self._entry(homes[0], rest) if len(homes) == 1 else UNKNOWN
        return LIBRARY if is_listed else UNKNOWN

    def _configured(self, name: str, top: str, config: str) -> str:
        """By `paths` and `baseUrl`. The file is JSON with comments."""
        base = re.search(r'"baseUrl"\s*:\s*"(.*?)"', config)
        home = f"{top}/{base[1]}" if base else top
        for lead, star, target in re.findall(r'"([^"*]*)(\*?)"\s*:\s*\[\s*"(.*?)"', config):
            is_fit = name.startswith(lead) if star else name == lead
            path = f"{home}/{target.replace('*', name[len(lead) :])}"
            if is_fit and (found := self._script(path)):
                return found
        return self._script(f"{home}/{name}") if base else ""

    def _entry(self, home: str, rest: str) -> str:
        found = (self._script(f"{home}/{folder}{rest}") for folder in ("src/", "", "lib/"))
        return next(filter(None, found), UNKNOWN)

    def _script(self, path: str) -> str:
        path = posixpath.normpath(path)
        stems = re.sub(r"\.[cm]?jsx?$", "", path), f"{path}/index"
        return self.file_among(*(stem + ending for stem in stems for ending in _SCRIPTS))

    def _go(self, name: str, folder: str) -> str:
        declared = r'(?m)^module\s+"?([^\s"]+)'
        near = [
            (module, top)
            for top in _folders_above(f"{folder}/")
            for module in re.findall(declared, self._text(f"{top}/go.mod"))
        ]

        def among(modules: list[tuple[str, str]]) -> str:
            for module, home in sorted(modules, key=lambda each: -len(each[0])):
                path = home + name[len(module) :]
                if f"{name}/".startswith(f"{module}/") and self._entries(path):
                    return path
            return ""

        if found := among(near):
            return found
        if "." not in name.partition("/")[0] and near:
            standard = [(name, f"{home}/{name}") for module, home in near if module == "std"]
            return among(standard) or LIBRARY
        vendored = [(name, f"{home}/vendor/{name}") for _, home in near]
        if found := among(self._manifests("go.mod", declared)) or among(vendored):
            return found
        return LIBRARY if near or posixpath.basename(name) not in self._folder_names else UNKNOWN

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The paths of all the files, as they are listed."""
        paths: dict[str, list[str]] = {}
        for path in os.fsdecode(self.files.listing()).split("\0")[:-1]:
            paths.setdefault(path.rpartition("/")[2], []).append(path)
        return paths

    @functools.cached_property
    def _folder_names(self) -> set[str]:
        folders = {path.rpartition("/")[0] for paths in self._by_name.values() for path in paths}
        return {name for folder in folders for name in self.whole(folder).split("/")}

    def _named(self, name: str) -> list[str]:
        return sorted(map(self.whole, self._by_name.get(name, ())))

    def _find_manifests(self, file: str, regex: str) -> list[tuple[str, str]]:
        """The name of each package in the tree, and its folder."""
        texts = {path: self._text(path) for path in self._named(file)}
        names = {path: re.search(regex, text) for path, text in texts.items()}
        return [(name[1], posixpath.dirname(path)) for path, name in names.items() if name]

    def _list(self, folder: str) -> frozenset[str]:
        with suppress(OSError, ValueError):
            return frozenset(os.listdir(folder or "/"))
        return frozenset()

    def _read(self, path: str) -> str:
        with suppress(UnreadableError):
            if self.file_among(path) and self.files.may_read(path):
                return Source.read(path, self.files.cwd).data.decode(errors="replace")
        return ""


def _folders_above(path: str) -> Iterator[str]:
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path
