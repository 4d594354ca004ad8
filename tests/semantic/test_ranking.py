"""What each signal does to an answer, and that any query text is safe."""

import math
import random

import numpy as np
import pytest
from indexed_tree import IndexedTree

from hayfork.semantic.question import MAX_QUERY_CHARS
from hayfork.semantic.ranking.query import parse_query
from hayfork.system.errors import HayforkError

PROFILES = ["lexical", "fast", "balanced", "quality"]
BALE = "def press(straw):\n    return tie(straw, twine)\n"
FILES = {
    "README.md": "# Farm\n\nPlans a season's haymaking.\n",
    "docs/deep/README.md": "# This repo\n\nWhat does this repo do in winter?\n",
    "src/baler.py": BALE,
    "src/shed.go": "package shed\n\nfunc parseHTTPHeader(raw_bytes []byte) {}\n",
    "src/loft.rs": "fn store() { twine(); }\n",
    "src/天气.py": "# 检查天气预报 and the café's Straße\nrain = None\n",
    "tests/test_baler.py": BALE + "press(straw, twine, twine)\n",
}


class GivenMeaning:
    """Cosines by path. A file that is not named has no vectors."""

    def __init__(self, tree, chunks, files=None, segments=None):
        self.catalog = tree.catalog()
        self.chunks, self.files, self.segments = chunks, files or chunks, segments or chunks
        self.spans = 0

    def by_file(self, cosines):
        return np.array([cosines.get(path, np.nan) for path in self.catalog.paths], np.float32)

    def chunk_scores(self):
        return self.by_file(self.chunks)[self.catalog.files]

    def file_scores(self):
        return self.by_file(self.files)

    def segment_scores(self, keys):
        files = dict(zip(self.catalog.keys, self.catalog.files, strict=True))
        cosines = self.by_file(self.segments)[[files[key] for key in keys]]
        return np.repeat(cosines[:, None], self.spans, axis=1)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    return IndexedTree(tmp_path_factory.mktemp("farm"), FILES)


def hits(tree, text, meaning, **options):
    meaning.spans = len(parse_query(text).spans)
    return tree.hits(text, meaning=meaning, **options)


def found(tree, text, meaning, **options):
    return [hit.path for hit in hits(tree, text, meaning, **options)]


def near(tree, path):
    return GivenMeaning(tree, dict.fromkeys(FILES, 0.1) | {path: 0.8})


def functions(count, word):
    return "".join(f"def step_{n}():\n" + f"    {word}(field, {n})\n" * 30 for n in range(count))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("http header", "src/shed.go"),
        ("parse_http_header", "src/shed.go"),
        ("PARSEHTTPHEADER", "src/shed.go"),
        ("rawBytes", "src/shed.go"),
        ("parsing headers", "src/shed.go"),
        ("loft.rs", "src/loft.rs"),
        ("rs", "src/loft.rs"),
        ("deep", "docs/deep/README.md"),
        ("预报", "src/天气.py"),
        ("查", "src/天气.py"),
        ("CAFE", "src/天气.py"),
        ("cafe\u0301", "src/天气.py"),
        ("strasse", "src/天气.py"),
        ("\ufeff twine store\r\n", "src/loft.rs"),
    ],
)
def test_a_word_is_found_however_it_is_spelled(farm, text, path):
    assert farm.found(text)[0] == path


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("# Проверка паролей пользователей", "пароль"),
        ("def ПолучитьДанные(): pass", "данные"),
        ("ÉCOLE_NAME = 1", "école"),
        ("# उपयोगकर्ता का पासवर्ड जाँचें", "पासवर्ड"),
        ("# كَلِمَة", "كلمة"),
        ("# שָׁלוֹם", "שלום"),
        ("# ກວດສອບລະຫັດຜ່ານ", "ລະຫັດ"),
        ("# ពិនិត្យពាក្យសម្ងាត់", "ពាក្យ"),
        ("# ﾊﾟｽﾜｰﾄﾞを確認", "パスワード"),
        ('{"a": "\\u043f\\u0430\\u0440\\u043e\\u043b\\u044c"}', "пароль"),
    ],
)
def test_words_are_found_in_any_script(tmp_path, written, asked):
    tree = IndexedTree(tmp_path, {"a.json": written + "\n", "b.py": "# पापड़ सब्ज़ी, and more\n"})
    assert tree.found(asked) == ["a.json"]


def test_words_that_are_nowhere_find_nothing(farm):
    assert farm.found("submarine periscope") == []


def test_matches_are_the_querys_words(farm):
    (hit,) = farm.hits("HTTP headers, bytes")
    assert [hit.text[start:end] for start, end in hit.matches] == [
        "HTTPHeader",
        "bytes",
        "byte",
    ]


def test_a_file_named_for_the_words_comes_first(tmp_path):
    files = {"hay_rake.py": "x = hay\n", "other.py": "x = rake(hay, hay, rake)\n", "z.py": "y\n"}
    assert IndexedTree(tmp_path, files).found("raking hay")[0] == "hay_rake.py"


@pytest.mark.parametrize(
    ("text", "path"),
    [("Tedder", "a.py"), ("tedder", "b.py"), ("Mower.start", "d.py"), ("Rake::start", "c.py")],
)
def test_a_name_finds_its_own_definition_before_its_uses(tmp_path, text, path):
    files = {
        "a.py": "class Tedder: pass\n",
        "b.py": "def tedder(): pass\n",
        "c.py": "class Rake:\n    def start(self): pass\n",
        "d.py": "class Mower:\n    def start(self): pass\n",
        "e.py": "Tedder(Tedder(tedder), Mower.start(), Rake.start())\n" * 3,
    }
    assert IndexedTree(tmp_path, files).found(text)[0] == path


def test_tests_rank_after_the_source_unless_they_are_asked_for(farm):
    def factor(text, **options):
        (test,) = (hit for hit in farm.hits(text, **options) if "test" in hit.path)
        return [each.detail for each in test.signals if each.name == "kind of file"]

    assert farm.found("straw twine")[0] == "src/baler.py"
    assert factor("straw twine") == ["not the source"]
    assert factor("tests of straw twine") == []
    assert farm.found("straw twine", include_tests=True)[0] == "tests/test_baler.py"


def test_one_file_does_not_take_every_place_but_can_fill_them(tmp_path):
    files = {"a.py": functions(150, "swath"), "b.py": functions(1, "swath")}
    tree = IndexedTree(tmp_path, files)
    assert "b.py" in tree.found("swath")[:3]
    scores = [hit.score for hit in tree.hits("swath", limit=140)]
    assert len(scores) == 140
    assert scores == sorted(scores, reverse=True)


def test_the_best_chunk_of_a_file_is_the_one_shown(tmp_path):
    text = functions(3, "swath") + functions(1, "swath_windrow") + functions(3, "swath")
    assert "windrow" in IndexedTree(tmp_path, {"a.py": text}).hits("swath windrow")[0].text


def test_the_order_of_indexing_decides_nothing(tmp_path):
    names = [f"f{number:03}.py" for number in range(150)]
    tree = IndexedTree(tmp_path, dict.fromkeys(reversed(names), BALE))
    assert tree.found("twine") == names[:10]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("text", ["what does this repo do?", "Give me an overview of the project"])
def test_a_question_about_the_whole_tree_gets_its_readme(farm, text, profile):
    assert found(farm, text, near(farm, "src/loft.rs"), profile=profile)[0] == "README.md"


def test_a_question_about_the_whole_tree_goes_by_the_files_vectors(tmp_path):
    tree = IndexedTree(tmp_path, {"a.py": "x\n", "b.py": "y\n"})
    meaning = GivenMeaning(tree, {"a.py": 0.5, "b.py": 0.1}, files={"a.py": 0.1, "b.py": 0.5})
    assert found(tree, "what does this repo do", meaning) == ["b.py", "a.py"]
    assert found(tree, "where is the hay kept", meaning) == ["a.py", "b.py"]


def test_profiles_and_weights_choose_between_words_and_meaning(farm):
    meaning = near(farm, "src/shed.go")

    def first(**options):
        return found(farm, "tie some straw", meaning, **options)[0]

    assert first(profile="lexical") == first(semantic_weight=0) == "src/baler.py"
    assert first(profile="fast") == first(lexical_weight=0.1) == "src/shed.go"
    assert set(found(farm, "tie some straw", meaning)[:2]) == {"src/baler.py", "src/shed.go"}


@pytest.mark.parametrize("profile", PROFILES)
def test_a_chunk_without_vectors_is_found_by_its_words(farm, profile):
    for others in (["src/loft.rs"], set(FILES) - {"src/shed.go"}):
        meaning = GivenMeaning(farm, dict.fromkeys(others, 0.1) | {"src/loft.rs": 0.2})
        assert found(farm, "raw bytes", meaning, profile=profile)[0] == "src/shed.go"


def test_late_interaction_and_the_reranker_decide_a_close_call(tmp_path):
    tree = IndexedTree(tmp_path, {"a.py": BALE, "b.py": BALE})
    meaning = GivenMeaning(tree, {"a.py": 0.5, "b.py": 0.5}, segments={"a.py": 0.2, "b.py": 0.6})
    assert found(tree, "tie straw", meaning) == ["a.py", "b.py"]
    assert found(tree, "tie straw", meaning, profile="quality") == ["b.py", "a.py"]

    def rerank(query, texts):
        return [-3.0 if text.startswith("b.py") else -9.0 for text in texts]

    assert found(tree, "tie straw", meaning, reranker=rerank) == ["b.py", "a.py"]


@pytest.mark.parametrize(
    ("filters", "paths"),
    [
        ({"paths": ("tests",)}, ["tests/test_baler.py"]),
        ({"paths": ("src/loft.rs", "src/bale")}, ["src/loft.rs"]),
        ({"globs": ("*.{rs,go}", "!shed*")}, ["src/loft.rs"]),
        ({"languages": ("Rust",)}, ["src/loft.rs"]),
        ({"languages": ("java",)}, []),
    ],
)
@pytest.mark.parametrize("text", ["twine", "press twine_store", "what does this repo do"])
def test_no_signal_gets_past_a_filter(farm, filters, paths, text):
    meaning = near(farm, "src/baler.py")
    assert found(farm, text, meaning, profile="quality", **filters) == paths


def test_a_filter_applies_before_the_best_are_chosen(tmp_path):
    files = {f"many/f{number}.py": "twine(twine)\n" for number in range(150)}
    tree = IndexedTree(tmp_path, files | {"one/a.py": BALE})
    assert tree.found("twine", paths=("one",)) == ["one/a.py"]


@pytest.mark.parametrize("profile", PROFILES)
def test_any_text_is_a_safe_query_whose_signals_add_up(farm, profile):
    pieces = [
        *"\"'`*^:()[]{}-+.,;/\\%_$#@=\0\t\n😀é天ß²ǅ\u0301\u200b\udc80",
        *["AND", "OR", "NOT", "NEAR(", "terms:", "'; DROP TABLE files; --", "::", "->", "the"],
        *["press", "twine", "x" * 200, " ", " ", " "],
    ]
    rng = random.Random(profile)
    texts = [*pieces, "a" * MAX_QUERY_CHARS, " ".join(f"w{n}_x" for n in range(280))]
    texts += ["".join(rng.choices(pieces, k=rng.randint(2, 8))) for _ in range(100)]
    for text in filter(str.strip, texts):
        for hit in hits(farm, text, near(farm, "src/loft.rs"), profile=profile):
            assert math.isclose(sum(each.amount for each in hit.signals), hit.score)
            assert all(0 <= start < end <= len(hit.text) for start, end in hit.matches)
    assert farm.found('"twine" NOT store*')[0] == "src/loft.rs"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "empty"), (" \r\n\t", "empty"), ("a" * (MAX_QUERY_CHARS + 1), "shorten")],
    ids=["empty", "blank", "long"],
)
def test_an_empty_or_oversized_query_is_refused(text, complaint):
    with pytest.raises(HayforkError, match=complaint):
        parse_query(text)


@pytest.mark.parametrize("pair", [(0, 0), (-1, 2), (math.nan, 1), (1, math.nan), (math.inf, 1)])
def test_bad_weights_are_refused(farm, pair):
    with pytest.raises(HayforkError, match="weights"):
        farm.hits("twine", semantic_weight=pair[0], lexical_weight=pair[1])
