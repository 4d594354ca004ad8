"""What the code's structure does to an answer, and the fitting of the weights."""

import numpy as np
import pytest
from indexed_tree import IndexedTree

from benchmarks.ranking.fitting import Choice, fit_weights
from hayfork.semantic.question import Question
from hayfork.semantic.ranking.imports import imported, reached_from_entries
from hayfork.semantic.ranking.query import parse_query
from hayfork.semantic.ranking.scoring import BEST_PLACE, fitted_weights
from hayfork.semantic.ranking.search import shortlist_of
from hayfork.semantic.store.schema import StoreDamagedError

# So that the words of a question are rare.
OTHERS = {f"misc/other{n}.py": f"def chore_{n}():\n    return {n}\n" for n in range(12)}
BODY = "function x() {}\n"


def amount(hit, name):
    return sum(each.amount for each in hit.signals if each.name == name)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("importer", "text", "wanted", "namesake"),
    [
        ("a/x.ts", "import {\n  y,\n} from './cart.js'", "a/cart.ts", "b/cart.ts"),
        ("a/x.js", "const c = require('../b/cart')", "b/cart/index.js", "a/cart.js"),
        ("a/x.vue", "<script>import c from '@/b/cart'</script>", "src/b/cart.ts", "a/cart.ts"),
        ("a/x.py", "from . import (\n    cart,\n)", "a/cart.py", "b/cart.py"),
        ("a/b/x.py", "from ..cart import Cart", "a/cart.py", "a/b/cart.py"),
        ("a/x.ts", "import c from './cart.dto'", "a/cart.dto.ts", "a/cart.ts"),
        ("a/x.py", "import cart  # why", "b/cart.py", "a/cart.ts"),
        ("a/x.py", "import b.cart as c", "src/b/cart.py", "a/cart.py"),
        ("a/X.java", "import static b.Cart.settle;", "src/b/Cart.java", "a/Cart.java"),
        ("a/X.php", "<?php\nuse App\\B\\Cart;", "src/B/Cart.php", "a/Cart.php"),
        ("a/src/x.rs", "use crate::{cart::Cart, std};", "a/src/cart.rs", "b/src/cart.rs"),
        ("a/src/x.rs", "pub mod cart;", "a/src/cart/mod.rs", "b/src/cart.rs"),
        ("a/x.c", '#include "b/cart.h"', "include/b/cart.h", "a/cart.h"),
    ],
)
def test_an_import_leads_to_its_file(tmp_path, importer, text, wanted, namesake, ending):
    files = {importer: f"{text}\n".replace("\n", ending), wanted: BODY, namesake: BODY}
    with IndexedTree(tmp_path, files).snapshot() as snapshot:
        paths = snapshot.catalog.paths
        (found,) = imported(snapshot, np.array([paths.index(importer)]))
    assert [paths[file] for file in found] == [wanted]


def test_an_import_finds_its_file_among_many_of_that_name(tmp_path):
    files = {f"app{n}/models.py": BODY for n in range(60)} | {
        "app59/x.py": "from .models import y\n"
    }
    with IndexedTree(tmp_path, files).snapshot() as snapshot:
        paths = snapshot.catalog.paths
        found = imported(snapshot, np.array([paths.index("app59/x.py")]))
    assert found == [{paths.index("app59/models.py")}]


@pytest.mark.parametrize("record", ["x''", "x'02000000'", "x'00000900'", "7"])
def test_a_damaged_structure_is_known_as_damage(tmp_path, record):
    tree = IndexedTree(tmp_path, {"a.py": "bale()\n"})
    with tree.store.transaction() as database:
        database.execute(f"UPDATE structures SET record = {record}")
    with tree.snapshot() as snapshot:
        with pytest.raises(StoreDamagedError):
            shortlist_of(snapshot, Question("bale"), parse_query("bale"), None)
        assert snapshot.is_damaged


def test_only_the_topmost_entry_points_lead_anywhere(tmp_path):
    files = {
        "src/index.ts": "export * from './new/api'\n",
        "src/new/api.ts": "import './../index'\nimport { run } from './engine'\n",
        "src/new/engine.ts": "import { api } from './api'\n",
        "src/old/index.ts": "export * from './engine'\n",
        "src/old/engine.ts": BODY,
    }
    with IndexedTree(tmp_path, files).snapshot() as snapshot:
        reached = {snapshot.catalog.paths[file] for file in reached_from_entries(snapshot)}
    assert reached == {"src/index.ts", "src/new/api.ts", "src/new/engine.ts"}


def test_the_code_that_runs_comes_before_its_types_unless_they_are_asked_for(tmp_path):
    files = {
        "a.ts": "export interface Policy {\n  retry: int\n  upload: Upload\n  delay: int\n}\n",
        "b.ts": "export function go(upload) {\n  for (const retry of tries()) {\n"
        "    if (send(upload)) return\n    delay(retry)\n  }\n}\n",
    }
    tree = IndexedTree(tmp_path, files | OTHERS)
    assert tree.found("how is a failed upload retried after a delay")[0] == "b.ts"
    assert tree.found("the interface for upload retries")[0] == "a.ts"


@pytest.mark.parametrize("used", ["first", "second"])
def test_of_two_alike_the_one_that_a_good_match_calls_comes_first(tmp_path, used):
    files = {f"{n}/{n}.go": f"func Do{n}() {{ bale() }}\n" for n in ("first", "second")}
    files["main.go"] = f"func run() {{ bale(twine); Do{used}() }}\n"
    hits = IndexedTree(tmp_path, files | OTHERS).hits("bale twine")
    assert [hit.path for hit in hits[:2]] == ["main.go", f"{used}/{used}.go"]
    assert amount(hits[1], "links") > amount(hits[2], "links")


@pytest.mark.parametrize("handler", ["loops", "quotes"])
def test_a_report_of_only_input_and_output_leads_to_its_handler_by_a_fixture(tmp_path, handler):
    printer = "export function print(node) {\n  return output(node)\n}\n"
    files = {f"src/{name}.js": printer for name in ("loops", "quotes", "tables")}
    files[f"tests/{handler}/one.txt"] = "zebra wombat okapi\n"
    files |= {f"tests/tables/{n}.txt": "heron\n" for n in range(5)}
    report = "Wrong output\n\n```\nzebra   wombat okapi\n```\n"
    hits = IndexedTree(tmp_path, files | OTHERS).hits(report)
    best = next(hit for hit in hits if hit.path.startswith("src/"))
    assert (best.path, amount(best, "tests") > 0) == (f"src/{handler}.js", True)


def test_tests_guide_a_search_that_a_filter_keeps_them_out_of(tmp_path):
    files = {f"src/{name}.py": "def run():\n    bale()\n" for name in ("first", "second")}
    files["tests/test_it.py"] = "from src import second\n\ndef test_twine():\n    bale(twine)\n"
    tree = IndexedTree(tmp_path, files | OTHERS)
    assert tree.found("bale twine", paths=("src",)) == ["src/second.py", "src/first.py"]


def test_every_weight_is_that_of_a_feature(tmp_path):
    seen = {BEST_PLACE}
    with IndexedTree(tmp_path, {"a.py": "def bale():\n    twine()\n"}).snapshot() as snapshot:
        for text in ("bale", "bale twine", "It fails\n\nbale(twine)"):
            shortlist = shortlist_of(snapshot, Question(text), parse_query(text), None)
            seen |= {*shortlist.of_files, *shortlist.of_places}
    for weights in fitted_weights().values():
        assert {*weights.files, *weights.places} <= seen


def test_the_fitting_finds_the_weights_that_made_its_examples_and_none_below_zero():
    rng, true, choices = np.random.default_rng(0), {"a": 2.0, "b": 0.5, "c": -1.0}, []
    for _ in range(400):
        features = {name: rng.normal(size=8) * (0.1 if name == "c" else 1) for name in true}
        odds = np.exp(sum(true[name] * values for name, values in features.items()))
        choices.append(Choice(features, odds / odds.sum(), 1))
    assert fit_weights(choices) == pytest.approx({"a": 2.0, "b": 0.5}, abs=0.05)
