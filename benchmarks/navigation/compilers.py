"""--refs against a language server, on a seeded sample of a project's functions and methods.

python -m benchmarks.navigation.compilers FOLDER TRUTH.json --server clangd --suffixes .cc .h

The server says where each occurrence of a name is defined. Occurrences that it cannot resolve, and
those of what the symbol overrides or is overridden by, count neither way. Its answers are kept in
TRUTH.json. Three in five of the symbols are methods whose name is defined more than once.
"""

import argparse
import json
import random
import re
import shlex
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import fmean
from urllib.parse import unquote, urlparse

import hayfork
from benchmarks.navigation.judges import listed_files

_MOST_PLACES, _FEWEST_USES = 600, 2
_LANGUAGES = {".py": "python", ".ts": "typescript", ".rs": "rust", ".cc": "cpp", ".h": "cpp"}


class Server:
    def __init__(self, command: str, root: Path) -> None:
        self.root, self._id, self._open = root, 0, set()
        self.process = subprocess.Popen(
            shlex.split(command), cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )  # fmt: skip
        folders = [{"uri": root.as_uri(), "name": root.name}]
        self.ask("initialize", rootUri=root.as_uri(), workspaceFolders=folders, capabilities={})
        self._send(method="initialized", params={})

    def _send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def ask(self, method: str, **params: object) -> object:
        self._id += 1
        self._send(id=self._id, method=method, params=params)
        while True:
            head = b"".join(iter(lambda: self.process.stdout.readline().strip(), b""))
            message = json.loads(self.process.stdout.read(int(re.search(rb"\d+", head)[0])))
            if "method" not in message and message["id"] == self._id:
                return message.get("result")
            if "method" in message and "id" in message:
                self._send(id=message["id"], result=None)

    def places(
        self, what: str, path: str, line: int, column: int, **more: object
    ) -> set[tuple[str, int, int]]:
        file = self.root / path
        if path not in self._open:
            self._open.add(path)
            language = _LANGUAGES.get(file.suffix, file.suffix[1:])
            document = {"uri": file.as_uri(), "languageId": language, "version": 1}
            document["text"] = file.read_text(errors="replace")
            self._send(method="textDocument/didOpen", params={"textDocument": document})
        position = {"line": line - 1, "character": column - 1}
        found = self.ask(
            f"textDocument/{what}", textDocument={"uri": file.as_uri()}, position=position, **more
        )
        return {
            (
                unquote(urlparse(each["uri"]).path).removeprefix(f"{self.root}/"),
                each["range"]["start"]["line"] + 1,
                each["range"]["start"]["character"] + 1,
            )
            for each in ([found] if isinstance(found, dict) else found or [])
        }


def occurrences(texts: dict[str, list[str]], name: str) -> list[tuple[str, int, int]]:
    word = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")
    return [
        (path, number, found.start() + 1)
        for path, lines in texts.items()
        for number, line in enumerate(lines, 1)
        if name in line and not line.lstrip().startswith(("* ", "/*", "# "))
        for found in word.finditer(line.partition("// ")[0])
    ]


def make_truth(options: argparse.Namespace) -> list[dict]:
    root, rng = options.folder, random.Random(options.seed)
    outline = hayfork.outline(".", cwd=root, glob=[f"*{each}" for each in options.suffixes])
    paths = [path for path in listed_files(root) if path.endswith(tuple(options.suffixes))]
    texts = {path: (root / path).read_text(errors="replace").split("\n") for path in paths}
    named: dict[tuple[str, str], list] = {}
    for each in outline.results:
        if each.kind in ("function", "method") and re.fullmatch(r"[^\W_]\w*", each.name):
            owner = each.owner.rpartition(".")[2] if each.kind == "method" else ""
            place = each.path.removeprefix("./"), each.line, each.column
            named.setdefault((owner, each.name), []).append(place)
    counts = Counter(name for _, name in named)
    drawn: dict[str, list] = {"shared": [], "method": [], "function": []}
    wanted = {"shared": options.count * 3 // 5, "method": options.count // 5}
    for owner, name in rng.sample(sorted(named), len(named)):
        group = "function" if not owner else "shared" if counts[name] > 1 else "method"
        drawn[group].append((owner, name))
    server = Server(options.server, root)
    time.sleep(options.wait)
    # Asked file by file, since a server keeps only a few files parsed.
    places = {}
    for group, symbols in drawn.items():
        del symbols[3 * wanted.get(group, options.count // 5) :]
        places |= {name: occurrences(texts, name) for _, name in symbols}
    places = {name: each for name, each in places.items() if len(each) <= _MOST_PLACES}
    definitions = {at for (_, name), own in named.items() if name in places for at in own}
    every = sorted({at for each in places.values() for at in each})
    targets, overrides = {}, {}
    for at in every:
        targets[at] = server.places("definition", *at)
        if at in definitions:
            overrides[at] = server.places("implementation", *at)
    server.process.kill()
    truth = []
    for group, symbols in drawn.items():
        found = []
        for owner, name in symbols:
            own = set(named[owner, name])
            related = {each for at in own for each in overrides.get(at, ())}
            related |= {at for at, each in overrides.items() if each & own}
            related |= {each for at in related for each in targets.get(at, ())}
            others = [at for at in places.get(name, ()) if at not in definitions]
            uses = {f"{at[0]}:{at[1]}" for at in others if targets[at] & own}
            either = [at for at in others if not targets[at] or targets[at] & related]
            if len(uses) >= _FEWEST_USES:
                found.append({
                    "symbol": f"{owner}.{name}".lstrip("."), "uses": sorted(uses),
                    "either": sorted({f"{path}:{line}" for path, line, _ in either} - uses),
                })  # fmt: skip
        truth += found[: wanted.get(group, options.count // 5)]
    return truth


def score(truth: list[dict], options: argparse.Namespace) -> dict[str, float]:
    """Means over symbols. A precision leaves out the symbols with no such lines."""
    rows = []
    for symbol in truth:
        uses, printed, sure = set(symbol["uses"]), set(), set()
        for each in hayfork.find_references(symbol["symbol"], cwd=options.folder).results:
            place = f"{each.path}:{each.line}"
            is_judged = each.path.endswith(tuple(options.suffixes)) and each.kind != "definition"
            if is_judged and place not in symbol["either"]:
                printed.add(place)
                sure.update([place] if each.sure else [])
        for fault, places in (("missed", uses - printed), ("wrongly sure", sure - uses)):
            if places:
                print(symbol["symbol"], fault, *sorted(places)[:5])
        rows.append({
            "recall": len(printed & uses) / len(uses),
            "precision": len(printed & uses) / len(printed) if printed else None,
            "sure_precision": len(sure & uses) / len(sure) if sure else None,
            "sure_recall": len(sure & uses) / len(uses),
        })  # fmt: skip
    means = {key: fmean(row[key] for row in rows if row[key] is not None) for key in rows[0]}
    return {"symbols": len(rows)} | {key: round(mean, 3) for key, mean in means.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("truth", type=Path)
    parser.add_argument("--suffixes", nargs="+", required=True)
    parser.add_argument("--server", help="its command; without one, TRUTH.json is scored")
    parser.add_argument("--wait", type=float, default=0, help="seconds for it to load the project")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.server:
        options.truth.write_text(json.dumps(make_truth(options)))
    else:
        print(json.dumps(score(json.loads(options.truth.read_text()), options)))


if __name__ == "__main__":
    main()
