"""Pasted bug reports: what is read from them, and the places that they lead to."""

import random

import pytest
from indexed_tree import IndexedTree

from hayfork.semantic.question import MAX_QUERY_CHARS
from hayfork.semantic.ranking.query import parse_query
from hayfork.semantic.ranking.report import read_report


def function(name, *lines):
    """Long enough to be a chunk of its own."""
    padding = [f"total += weight_of_item_{number}" for number in range(24)]
    return "\n    ".join([f"def {name}(cart):", *padding, *lines]) + "\n\n\n"


FILES = {
    "shop/cart.py": function("add") + function("settle", "return total / count") + function("drop"),
    "shop/legacy_cart.py": function("settle"),
    "shop/pay.py": function("charge", 'fail(f"the card {card} was declined by the bank today")'),
    "shop/options.py": function("options", 'flag("--dry-run")'),
    "shop/words.py": function("chatter", "# dry run: bank today, the declined card was by"),
    "shop/report.py": function("render", "return table(rows, heading)"),
    "tests/test_report.py": function("test_render", "render(table(rows, heading), heading)"),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return IndexedTree(tmp_path_factory.mktemp("shop"), FILES)


def signal(hit, name):
    return sum(each.amount for each in hit.signals if each.name == name)


@pytest.mark.parametrize(
    ("text", "path", "function"),
    [
        ('  File "C:\\app\\shop\\cart.py", line 7, in settle', "shop/cart.py", "settle"),
        ("File ~/env/shop/cart.py:7, in Cart.settle(self, count)", "shop/cart.py", "settle"),
        ("shop/cart.py:7: in settle", "shop/cart.py", "settle"),
        ("\tat com.shop.Cart.settle(Cart.java:7)", "com/shop/Cart.java", "settle"),
        ("   at Shop.Cart.Settle(Int32 n) in C:\\shop\\Cart.cs:line 7", "shop/Cart.cs", "Settle"),
        ("    at async Cart.settle (file:///app/shop/cart.js:7:11)", "shop/cart.js", "settle"),
        ("settle@http://localhost:3000/shop/cart.js:7:11", "shop/cart.js", "settle"),
        ("\tfrom /app/shop/cart.rb:7:in `block in settle'", "shop/cart.rb", "settle"),
        ("#0 /app/shop/Cart.php(7): Bank->charge()", "shop/Cart.php", None),
        ("    #1 0x55d in settle /src/shop/cart.c:7:3", "shop/cart.c", "settle"),
        ("shop.(*Cart).Settle(0xc00)\n\t/go/shop/cart.go:7 +0x1d", "shop/cart.go", "Settle"),
        ("   3: shop::cart::settle\n       at ./src/cart.rs:7:5", "src/cart.rs", "settle"),
        ("thread 'main' panicked at src/cart.rs:7:5:", "src/cart.rs", None),
    ],
)
def test_a_frame_is_read_as_each_language_prints_it(text, path, function):
    for ending in ("\n", "\r\n"):
        (frame,) = read_report(f"It crashes\n{text}\n".replace("\n", ending)).frames
        assert frame.path.endswith(path)
        assert (frame.line, frame.function[-1] if frame.function else None) == (7, function)


def test_a_template_is_no_part_of_the_question():
    report = read_report(
        "### Describe the bug\n<!-- Say what\nwent wrong -->\nThe heading is lost\n"
        "- [x] I searched the issues\n### Versions\nnumpy: 1.26.4\nIt was there before.\n"
    )
    assert (report.title, report.prose) == ("The heading is lost", ["It was there before."])


@pytest.mark.parametrize("line", [53, 60, 9000])
def test_a_traceback_leads_to_its_function_even_if_the_lines_have_moved(shop, line):
    best = shop.hits(
        "It crashes\nTraceback (most recent call last):\n"
        '  File "/usr/lib/site-packages/other/cart.py", line 2, in main\n'
        f'  File "/usr/lib/site-packages/shop/cart.py", line {line}, in settle\n'
        "ZeroDivisionError: division by zero\n"
    )[0]
    assert (best.path, best.symbol) == ("shop/cart.py", "settle")
    assert best.line == (53 if line == 53 else 28)
    assert signal(best, "traceback") > 0


@pytest.mark.parametrize(
    ("detail", "path", "name"),
    [
        ("PaymentError: the card 4242 was declined by the bank today", "shop/pay.py", "quote"),
        ("I passed --dry-run.", "shop/options.py", "quote"),
        ("See shop/report.py for it.", "shop/report.py", "path"),
        ("See https://example.org/a/b/blob/main/shop/pay.py#L3", "shop/pay.py", "path"),
        ("It is in shop.options somewhere.", "shop/options.py", "path"),
        ("Perhaps `charge()` does it.", "shop/pay.py", "definition"),
    ],
)
def test_what_a_report_quotes_or_names_comes_first(shop, detail, path, name):
    best = shop.hits(f"Something is odd\n\n{detail}\n")[0]
    assert (best.path, signal(best, name) > 0) == (path, True)


def test_a_report_that_speaks_of_tests_in_passing_still_gets_the_source(shop):
    text = "The heading of a table test is lost\n\nFor example, this test: render(rows)\n"
    assert shop.found(text)[0] == "shop/report.py"


def test_no_amount_of_detail_drowns_the_title(shop):
    rng, words = random.Random(1), ["card", "bank", "dry", "run", "total", "count", "0x7f3a", "42"]
    title = "The heading of a rendered table is lost"
    log = "\n".join(" ".join(rng.choices(words, k=9)) for _ in range(3000))
    assert shop.found(title)[0] == shop.found(f"{title}\n{log}"[:MAX_QUERY_CHARS])[0]


@pytest.mark.parametrize("piece", ["a", "_", "a.", "a/", "<!--", "`", "at a", "#1 a ", "(", "\n"])
def test_a_question_of_the_greatest_length_is_read_whatever_it_repeats(piece):
    for width in (390, MAX_QUERY_CHARS):
        line = (piece * width)[: width - 3] + ".a\n"
        text = ("twine\n" + line * (MAX_QUERY_CHARS // width))[:MAX_QUERY_CHARS]
        assert parse_query(text).terms == ("twine",)


def test_the_best_file_shows_several_places_before_poor_files(tmp_path):
    files = {"a.py": "".join(function(f"step_{n}", "swath(windrow)") for n in range(3))}
    files |= {f"other_{n}.py": function("other", "swath()") for n in range(20)}
    hits = IndexedTree(tmp_path, files).hits("swath windrow")
    assert {hit.symbol for hit in hits if hit.path == "a.py"} == {"step_0", "step_1", "step_2"}


@pytest.mark.parametrize(
    ("text", "symbol", "line"),
    [
        ("tie the twine", "Baler.tie", 10),
        ("Baler.tie", "Baler.tie", 10),
        ("hydraulic pressure", "Baler.press", 7),
        ("baler", "Baler", 4),
        ("knots", "", 1),
    ],
)
def test_a_result_is_named_after_the_symbol_that_matched(tmp_path, text, symbol, line):
    source = (
        "import knots\n\n\nclass Baler:\n    def press(self, straw):\n        chamber.fill(straw)\n"
        "        ram.push(hydraulic_pressure, chamber.depth)\n        return straw\n\n"
        "    def tie(self): twine()\n"
    )
    (hit,) = IndexedTree(tmp_path, {"a.py": source}).hits(text)
    assert (hit.symbol, hit.line) == (symbol, line)


def test_the_inner_frames_are_shown_however_well_other_files_words_match(tmp_path):
    files = {f"lib/other_{n}.py": function("other", "# division by zero") for n in range(12)}
    files["shop/cart.py"] = function("settle") + function("drop") + function("split")
    hits = IndexedTree(tmp_path, files).hits(
        "Division by zero\nTraceback (most recent call last):\n"
        '  File "shop/cart.py", line 3, in settle\n  File "shop/cart.py", line 58, in split\n'
        "ZeroDivisionError: division by zero\n"
    )
    assert [hit.symbol for hit in hits[:5] if hit.path == "shop/cart.py"] == ["split", "settle"]
    assert not any(signal(hit, "repeat") for hit in hits if signal(hit, "inner frame"))
