"""A small repository and one agent session, for the docs' examples and the install check.

python sample_project.py HOME PROJECT
"""

import json
import re
import subprocess
import sys
from pathlib import Path

SESSION_ID = "3f2a9c1e-7b4d-4e0a-9a55-0c1d2e3f4a5b"
FILES = {
    "README.md": "# Orchard\n\nFetches fruit prices from suppliers and stores them.\n",
    "src/retry.py": (
        "import time\n\n\n"
        "def with_retries(request, attempts=3):\n"
        '    """Send a failed request again, waiting longer each time."""\n'
        "    for attempt in range(attempts):\n"
        "        try:\n"
        "            return request()\n"
        "        except OSError:\n"
        "            time.sleep(2**attempt)  # TODO: add jitter\n"
        '    raise TimeoutError("no attempt succeeded")\n'
    ),
    "src/config.py": (
        "import tomllib\n\n\n"
        "def load_config(path):\n"
        '    with open(path, "rb") as file:\n'
        "        return tomllib.load(file)\n"
    ),
    "src/prices.c": (
        "void set_price(struct basket *basket, int cents)\n{\n"
        "\tspin_lock_irqsave(&basket->lock, flags);\n"
        "\tbasket->cents = cents;\n}\n"
    ),
    "src/report.go": 'package report\n\nfunc Title() string { return "index status" }\n',
}
# The guide to changes needs classes, tests and a history. They are on branches that are not checked
# out, so that every other example sees FILES alone.
BASKET = (
    "class Basket:\n"
    "    def __init__(self, prices):\n"
    "        self.prices = prices\n\n"
    "    def total(self):\n"
    "        return sum(self.prices)\n\n\n"
    "class Crate:\n"
    "    def total(self):\n"
    "        return 24\n"
)
MAIN = FILES | {
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "src/basket.py": BASKET,
    "src/till.py": (
        "from basket import Basket, Crate\n\n\n"
        "def charge(basket: Basket):\n"
        "    return basket.total()\n\n\n"
        "def stock():\n"
        "    return Crate().total()\n\n\n"
        "def receipt(order):\n"
        "    return str(order.total())\n"
    ),
    "tests/test_till.py": (
        "from basket import Basket\n"
        "from till import charge, stock\n\n\n"
        "def test_charge():\n"
        "    assert charge(Basket([2, 3])) == 5\n\n\n"
        "def test_stock():\n"
        "    assert stock() == 24\n"
    ),
}
ROUNDING = {"src/basket.py": BASKET.replace("sum(self.prices)", "round(sum(self.prices), 2)")}
TURNS = [
    ("user", "why did we drop redis for the price cache?"),
    ("assistant", "Redis needed a second service, and SQLite was fast enough for the cache."),
]


def commit_text(branch, files, parent=None):
    """One commit, as `git fast-import` reads it."""
    lines = [f"commit refs/heads/{branch}", "committer Sam <sam@example.com> 0 +0000", "data 0"]
    if parent:
        lines.append(f"from refs/heads/{parent}")
    for name, text in files.items():
        lines += [f"M 644 inline {name}", f"data {len(text.encode())}", text]
    return "\n".join(lines) + "\n"


def write_repository(project):
    subprocess.run(["git", "init", "-q", "-b", "start", project], check=True)
    history = commit_text("start", FILES) + commit_text("main", MAIN, parent="start")
    history += commit_text("rounding", ROUNDING, parent="main")
    git = ["git", "-C", project]
    subprocess.run([*git, "fast-import", "--quiet"], input=history.encode(), check=True)
    subprocess.run([*git, "read-tree", "--reset", "start"], check=True)
    subprocess.run([*git, "update-index", "-q", "--refresh"], check=True)


def write_sample(home, project):
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    write_repository(project)
    folder = home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project))
    folder.mkdir(parents=True)
    with (folder / f"{SESSION_ID}.jsonl").open("w") as file:
        for number, (role, text) in enumerate(TURNS):
            record = {
                "type": role,
                "uuid": f"message-{number}",
                "parentUuid": f"message-{number - 1}" if number else None,
                "sessionId": SESSION_ID,
                "cwd": str(project),
                "timestamp": f"2026-11-02T09:00:0{number}.000Z",
                "message": {"role": role, "content": [{"type": "text", "text": text}]},
            }
            print(json.dumps(record), file=file)


if __name__ == "__main__":
    write_sample(*map(Path, sys.argv[1:]))
