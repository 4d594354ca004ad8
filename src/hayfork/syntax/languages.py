"""A file's language, from its name, its extension and its first lines."""

import posixpath
import re

from hayfork.system.errors import HayforkError

_CODE = {
    "ada": "ada adb ads",
    "assembly": "asm s",
    "astro": "astro",
    "bash": "sh bash zsh ksh bats",
    "batch": "bat cmd",
    "c": "c",
    "clojure": "clj cljs cljc",
    "cobol": "cob cbl cpy",
    "cpp": "cc cpp cxx c++ h hh hpp hxx h++ ipp inl tpp cu cuh cppm ccm cxxm ixx ino tcc txx",
    "crystal": "cr",
    "csharp": "cs csx",
    "css": "css scss sass less",
    "d": "d",
    "dart": "dart",
    "elixir": "ex exs",
    "elm": "elm",
    "erlang": "erl hrl",
    "fortran": "f f77 f90 f95 f03 f08 for",
    "fsharp": "fs fsi fsx",
    "gdscript": "gd",
    "gleam": "gleam",
    "go": "go",
    "graphql": "graphql gql",
    "groovy": "groovy gradle",
    "haskell": "hs lhs",
    "java": "java",
    "javascript": "js jsx mjs cjs",
    "julia": "jl",
    "kotlin": "kt kts",
    "lisp": "lisp el scm rkt",
    "lua": "lua luau rockspec",
    "matlab": "",
    "nim": "nim",
    "nix": "nix",
    "objc": "m mm",
    "ocaml": "ml mli",
    "pascal": "pas dpr",
    "perl": "pl pm",
    "php": "php phtml php3 php4 php5 php7",
    "powershell": "ps1 psm1",
    "protobuf": "proto",
    "python": "py pyi pyw pyx pxd bzl star",
    "r": "r",
    "ruby": "rb rake gemspec ru podspec jbuilder",
    "rust": "rs",
    "scala": "scala sc sbt",
    "shader": "glsl hlsl wgsl vert frag metal",
    "solidity": "sol",
    "sql": "sql ddl psql pgsql plsql",
    "svelte": "svelte",
    "swift": "swift",
    "tcl": "tcl",
    "terraform": "tf hcl tofu",
    "typescript": "ts tsx mts cts",
    "vb": "vb vbs bas",
    "verilog": "v sv svh",
    "vhdl": "vhd vhdl",
    "vim": "vim",
    "vue": "vue",
    "zig": "zig",
}
_PROSE = {"markdown": "md markdown mdx", "rst": "rst", "asciidoc": "adoc", "text": "txt"}
_DATA = {
    "cmake": "cmake",
    "csv": "csv tsv",
    "docker": "dockerfile",
    "html": "html htm",
    "ini": "ini cfg conf properties",
    "json": "json jsonc json5 jsonl",
    "make": "mk",
    "toml": "toml",
    "xml": "xml",
    "yaml": "yaml yml",
}
CODE, PROSE = frozenset(_CODE), frozenset(_PROSE)
MARKUP = frozenset({"astro", "html", "svelte", "vue"})  # with scripts inside
PURE_DATA = frozenset({"csv", "ini", "json", "toml", "xml", "yaml"})
_BY_EXTENSION = {
    extension: language
    for language, extensions in (_CODE | _PROSE | _DATA).items()
    for extension in extensions.split()
}
_BY_NAME = {
    "cmakelists.txt": "cmake",
    "dockerfile": "docker",
    "gemfile": "ruby",
    "makefile": "make",
    "gnumakefile": "make",
    "jenkinsfile": "groovy",
    **dict.fromkeys(["podfile", "vagrantfile", "fastfile"], "ruby"),
    "rakefile": "ruby",
    "readme": "text",
}
_BY_INTERPRETER = {
    "uv": "python", "pypy": "python", "node": "javascript", "nodejs": "javascript",
    "deno": "typescript", "bun": "typescript", "luajit": "lua", "dash": "bash", "ash": "bash",
    "pwsh": "powershell", "rscript": "r", "escript": "erlang", "tclsh": "tcl",
}  # fmt: skip
_NAMED_IN_FIRST_LINE = re.compile(r"#!(.*)|.{0,80}-\*- *(?:mode: *)?([\w+]+) *(?:;|-\*-)|<\?(php)")
# Several languages share these extensions: a regex for the start of a file, and its language.
_BY_CONTENT = {
    "h": (r"\n(?:@interface|@protocol|@class|#import) ", "objc"),
    "m": (r"\A\s*(?:%|function\b|classdef\b)", "matlab"),
    "inc": (r"(?m)^#\s*(?:define|include|if)|^\w.*\)\s*\{", "cpp"),
}
SAMPLE_CHARS, _CODE_SHARE = 8000, 0.25
_FILLED_LINE = re.compile(r"^[ \t]{0,80}[^\s#;%*/!-]", re.MULTILINE)  # and no comment
_LINE_OF_CODE = re.compile(
    r"^[ \t]{0,80}(?:(?i:if|else|for|while|return|end|begin|def|fn|func|function|procedure|let|var"
    r"|const|import|module|class|call)\b|[\w.$@ \t=:<>*&-]{0,80}\w\(|\(def|[^\n]{0,200}[{}];?$)",
    re.MULTILINE,
)
_NAMES = {name: name for name in _BY_EXTENSION.values()}
_NAMES |= {"c#": "csharp", "golang": "go", "shell": "bash"}


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def language_of(path: str, text: str = "") -> str:
    """Empty if unknown. The start of its `text` may tell what its name does not."""
    extension = extension_of(path)
    language = _BY_NAME.get(posixpath.basename(path).lower()) or _BY_EXTENSION.get(extension, "")
    if not language and (line := _NAMED_IN_FIRST_LINE.match(text)):
        # The interpreter, as in `#!/usr/bin/env -S deno run`.
        for word in re.findall(
            r"(?<![\w-])([a-z+]+)[\d.]*(?![\w/])", line[line.lastindex or 0].lower()
        ):
            if named := _BY_INTERPRETER.get(word) or _NAMES.get(word) or _BY_EXTENSION.get(word):
                return named
    pattern, other = _BY_CONTENT.get(extension, ("", ""))
    return other if pattern and re.search(pattern, text[:SAMPLE_CHARS]) else language


def may_be_parsed(path: str) -> bool:
    language = language_of(path)
    return language not in PROSE and language not in PURE_DATA


def is_code(language: str, text: str) -> bool:
    """In a language that Hayfork has no name for, code is known by how its lines look."""
    if language:
        return language in CODE
    head = text[:SAMPLE_CHARS]
    return len(_LINE_OF_CODE.findall(head)) > _CODE_SHARE * len(_FILLED_LINE.findall(head))


def is_written_in(path: str, language: str, wanted: frozenset[str]) -> bool:
    # C and C++ share their headers' extension.
    return language in wanted or ("c" in wanted and path.endswith(".h"))


def language_named(word: str) -> str:
    """The language that a user means by a name or an extension."""
    plain = word.strip().lower().lstrip(".")
    if language := _NAMES.get(plain) or _BY_EXTENSION.get(plain):
        return language
    known = ", ".join(sorted(set(_NAMES.values())))
    raise HayforkError(f"unknown language {word!r}. Use a glob, or one of: {known}")
