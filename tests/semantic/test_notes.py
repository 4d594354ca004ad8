"""An answer says, in one line, what it may have missed."""

import pytest
from asking import write_project

import hayfork
from hayfork.semantic.ranking.query import Writing, writing_of

REFUND = "def refund_basket(card): pass\n"


@pytest.fixture
def project(space):
    return write_project(space)


def notes(space, text, **options):
    return hayfork.ask(text, space.root, **{"profile": "lexical"} | options).notes


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [
        ("_vendor/pay.py", REFUND, "vendored"),
        ("pay.py", "# @generated\n" + REFUND, "generated"),
        ("pay.json", "[1]\n" * 100_000 + REFUND, "too large"),
        (".tools/refund_basket.py", "", "hidden"),
    ],
    ids=range(4),
)
def test_a_file_left_out_is_named_if_it_may_be_the_answer(project, path, text, reason):
    project.write(path, text)
    (note,) = notes(project, "where is a basket refunded")
    assert note.startswith(f'{path} has "basket" and "refunded", but is not indexed ({reason}')
    assert notes(project, "total price of a basket") == notes(project, "garage price") == ()
    assert path not in " ".join(notes(project, "where is a basket refunded", languages=["go"]))


def test_what_is_secret_or_excluded_is_not_looked_into(project, monkeypatch):
    for path in (".env", "_vendor/private/refund_basket.py", "old/refund_basket.py"):
        project.write(path, REFUND)
    monkeypatch.setenv("HAYFORK_ASK_EXCLUDE", "old/")
    assert notes(project, "refund a basket", content_exclude=["private/"]) == (
        'no file that was searched has "refund"; '
        "2 file(s) here are not indexed; see `hayfork ask --left-out`",
    )


@pytest.mark.parametrize(
    ("text", "absent"),
    [
        ("kubernetes helm basket", '"kubernetes" or "helm"'),
        ("total price of a basket in parseHeader", '"parseHeader"'),
        ("total price of a huge basket", None),
        ("shop", None),
        ("what does this repo do", None),
    ],
)
def test_absent_key_words_are_named(project, text, absent):
    said = [note for note in notes(project, text) if "no file that" in note]
    assert said == [f"no file that was searched has {absent}"] * bool(absent)


def test_a_file_in_another_encoding_is_searched(project):
    project.write("stock.java", "// 检查库存数量\nclass Stock {}\n".encode("gbk"))
    answer = hayfork.ask("检查库存", project.root, profile="lexical")
    assert ([hit.path for hit in answer.hits], answer.notes) == (["stock.java"], ())


def test_links_out_of_the_tree_are_listed(project, tmp_path):
    (tmp_path / "guide/deep").mkdir(parents=True)
    (tmp_path / "guide/deep/keys.md").write_text("Rotate the keys.\n")
    (project.root / "docs").mkdir()
    (project.root / "docs/guide").symlink_to(tmp_path / "guide")
    (project.root / "store").symlink_to("shop")
    (project.root / "loop").symlink_to(".")
    assert hayfork.left_out(project.root) == {"docs/guide": "link: links are not followed"}
    assert "1 file(s) here are not indexed" in notes(project, "rotate keys")[0]
    with pytest.raises(hayfork.HayforkError, match="links"):
        hayfork.ask("rotate keys", project.root / "docs", profile="lexical")


@pytest.mark.parametrize(
    ("writing", "texts"),
    [
        (Writing.ENGLISH, ["where is the café's menu", "die_roll", "where is the 天气 icon set"]),
        (Writing.MIXED, ["wo wird das Passwort geprüft", "dónde se paga", "где проверяется token"]),
        (Writing.OTHER_SCRIPT, ["비밀번호 확인", "где проверяется пароль?", "检查库存"]),
    ],
)
def test_the_language_of_a_question(writing, texts):
    assert list(map(writing_of, texts)) == [writing] * len(texts)


def test_an_english_model_says_so_and_offers_no_chance_results(real_model, project):
    project.write("menu.py", 'DISHES = ["비빔밥", "김치찌개"]\n')
    hayfork.index_semantic(project.root)
    for text, paths in [("장바구니 합계", []), ("비빔밥", ["menu.py"])]:
        answer = hayfork.ask(text, project.root)
        assert [hit.path for hit in answer.hits] == paths
        assert "only English" in answer.notes[-1]
