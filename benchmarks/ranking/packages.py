"""Fetch the sources that a folder of query files is about."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.timing import BenchmarkError


def fetch_missing(queries: Path, corpora: Path, clones: Path | None = None) -> None:
    corpora.mkdir(parents=True, exist_ok=True)
    for file in sorted(queries.glob("*.json")):
        corpus = json.loads(file.read_bytes())["corpus"]
        name, version = corpus["package"], corpus["version"]
        target = corpora / f"{file.stem}-{version}"
        if corpus["registry"] == "git":
            clone_of(name, clones, target)
        if target.exists():
            continue
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name]
        commands = {
            "npm": ["npm", "pack", "--ignore-scripts", f"{name}@{version}"],
            "pypi": [*pip, f"{name}=={version}"],
            "pypi-wheel": [
                *pip[:-2], "--only-binary=:all:", f"--python-version={corpus.get('python')}",
                "--platform=manylinux1_x86_64", "--platform=manylinux2010_x86_64",
                f"{name}=={version}",
            ],
        }  # fmt: skip
        if corpus["registry"] not in commands:
            raise BenchmarkError(f"unpack {corpus['registry']}'s {name} {version} into {target}")
        _unpack(commands[corpus["registry"]], target)


def _unpack(command: list[str], target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchmarkError(f"cannot fetch {target.name}: {error}") from error
        (archive,) = Path(scratch).iterdir()
        if archive.suffix == ".whl":
            return shutil.unpack_archive(archive, target, "zip")
        with tarfile.open(archive) as tar:
            tar.extractall(Path(scratch, "tree"), filter="data")
        (top,) = Path(scratch, "tree").iterdir()
        top.rename(target)


def clone_of(package: str, clones: Path | None, target: Path) -> Path:
    """`clones` holds the repository OWNER/NAME as `OWNER+NAME`, or as `repo` in that folder."""
    if not target.exists():
        folder = clones and clones / package.replace("/", "+")
        if not folder or not folder.exists():
            raise BenchmarkError(f"give --clones a folder with a clone of {package}")
        source = folder / "repo" if (folder / "repo").exists() else folder
        subprocess.run(["git", "clone", "-q", "--shared", "-n", source, target], check=True)
    return target


def check_out(commit: str, root: Path) -> None:
    """A clone that was made without its large files gives a tree without them."""
    git = ["git", "-C", root]
    subprocess.run([*git, "update-ref", "--no-deref", "HEAD", commit], check=True)
    subprocess.run([*git, "read-tree", "--reset", "-u", commit], check=False, capture_output=True)
