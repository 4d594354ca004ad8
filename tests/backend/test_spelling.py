"""Paths and globs as models write them."""

import os
import unicodedata
from functools import partial
from itertools import product

import pytest
from workspace import Workspace

from hayfork import HayforkError
from hayfork.workspace.spelling import readings

composed, decomposed = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))


@pytest.fixture
def project(home):
    with Workspace(home / "project") as workspace:
        workspace.write("src/my app/[id].py", "needle\n")
        workspace.write("other.py", "needle\n")
        yield workspace


def listed(backend, *arguments):
    return [entry.path for entry in backend.glob(*arguments).entries]


def test_a_path_is_understood_however_it_is_written(project, open_backend):
    name = "src/my app/[id].py"
    whole, backend = project.root / name, open_backend(project.root)
    expected = backend.grep("needle", name)
    assert expected.total == 1
    for path in (
        f"~/project/{name}", f"$HOME/project/{name}", "${workspaceFolder}/" + name,
        whole.as_uri(), f"file://{whole}", f"{whole.as_uri()}#L1-L2", "src/my%20app",
        f" {name}\n", f'"{name}"', f"`{name}`", f"@{name}", r"src/my\ app/\[id\].py",
        r".\src\my app", f"{name}:1", f"{name}:1:5", f"{name}:1-9", f"/{name}", f"project/{name}",
        "SRC/My App/", "src/my\u00a0app",
    ):  # fmt: skip
        assert backend.grep("needle", path) == expected, path


def test_a_windows_path_is_read_as_wsl_mounts_it():
    for text in (r"C:\code\app", "file:///c%3A/code/app", "file://C:/code/app", "/c:/code/app"):
        assert "/mnt/c/code/app" in readings(text)


def test_a_path_that_exists_as_written_is_taken_as_written(project, open_backend):
    names = ["other.py:1", "~/project/other.py", "@other.py", "project/other.py", "a%20b", "a b"]
    for name in names:
        project.write(name, "needle\n")
    backend = open_backend(project.root)
    for name in names:
        assert listed(backend, "*", name) == [name]


def test_a_name_as_it_is_shown_leads_back_to_its_file(project, open_backend):
    for name in (os.fsdecode(b"odd/bytes\xff"), "odd/two\nlines", "odd/10.00\u202fAM"):
        project.write(name, "needle\n")
    backend = open_backend(project.root)
    for shown in backend.glob("*", "odd").text.split("\n"):
        assert backend.glob("*", shown.replace("\u202f", " ")).text == shown


def test_a_doubtful_path_is_explained(project, open_backend):
    project.write("Other.py", "needle\n")
    backend = open_backend(project.root)
    assert backend.grep("absent", "/src").text.endswith("\n[Searched ./src]")
    for path, message in (
        ("OTHER.PY", "could be any of ./Other.py, ./other.py"),
        ("src/**/*.py", "put patterns in glob"),
        ("src,other.py", "each path as a separate item"),
        ("~/project/absent", "does not exist"),
        ("a/" * 3000, "at most 4096"),
    ):
        with pytest.raises(HayforkError, match=message):
            backend.grep("needle", path)


def test_no_spelling_leads_outside_or_to_an_excluded_file(project, open_backend, home):
    (home / "diary").write_text("needle\n")
    (project.root / "link").symlink_to(home)
    project.write(decomposed("clés/a"), "needle\n")
    project.write("key.pem", "needle\n")
    backend = open_backend(project.root, content_exclude=[composed("clés/"), "*.pem"])
    for path in (
        "~", "~/diary", (home / "diary").as_uri(), r"..\diary", "%2e%2e/diary", "LINK/diary",
        "/link", "project/../diary", "/key.pem",
    ):  # fmt: skip
        with pytest.raises(HayforkError, match=r"outside the folders|does not exist"):
            backend.grep("needle", path)
    for path in ("'key.pem'", "key.pem:1", "absent.pem:1", composed("clés/a")):
        with pytest.raises(HayforkError, match="excluded"):
            backend.grep("needle", path)
    assert listed(backend, "*") == ["other.py", "src/my app/[id].py"]
    assert listed(backend, ["~/*", "link/*", "../*", f"{home}/*"]) == []


@pytest.mark.parametrize("served", [False, True])
def test_names_match_in_either_unicode_form(project, open_backend, served):
    names = [
        f"{number}/{first('Résumé')}/{second('배포안내')}.md"
        for number, (first, second) in enumerate(product([composed, decomposed], repeat=2))
    ]
    for name in names:
        project.write(name, "found\n")
    if served:
        project.serve()
    backend = open_backend(project.root)
    backend.wait()
    for typed in (composed, decomposed):
        for glob in ("*배포안내*", "**/Résumé/배포*.md", "{배포안내,x}.md"):
            assert listed(backend, typed(glob)) == names
            assert backend.grep("found", glob=typed(glob)).total == 4
            assert backend.grep("found", glob=typed(f"!{glob}")).total == 0
        for name in names:
            assert listed(backend, "*", typed(name)) == [name]


def test_an_empty_answer_gives_the_other_form_of_the_pattern(project, open_backend):
    backend = open_backend(project.root)
    for stored, typed in ((composed, decomposed), (decomposed, composed)):
        project.write("text", stored("café(배포)\n"))
        said = backend.grep(typed("café(배포)"), literal=True).text
        assert backend.grep(said.partition("the regex ")[2].removesuffix("]")).total == 1
    assert "Unicode" not in backend.grep("absent 日本").text


def test_a_glob_may_start_as_a_path_does(project, open_backend, home):
    (home / "link").symlink_to(project.root)
    (home / "library").mkdir()
    (home / "library/shared.py").touch()
    backend = open_backend(project.root, allow=[home / "library"])
    for start in ("~/project", home / "link", project.root.as_uri(), "../project", "$PWD"):
        assert listed(backend, f"{start}/src/**/*.py") == ["src/my app/[id].py"], start
        assert listed(backend, f"!{start}/src/**") == ["other.py"], start
    assert listed(backend, r"src\**\*.py") == ["src/my app/[id].py"]
    for start in ("~/library", "../library", home / "library"):
        assert listed(backend, f"{start}/*.py") == [f"{home}/library/shared.py"]
