"""Every test gets a scratch home, a real ripgrep on PATH, and no server it did not ask for."""

import os
import signal
from pathlib import Path

import pytest
from tiers import QUICK, SLOW, SLOW_FIXTURES, SLOW_VARIANTS
from workspace import Workspace, scratch_environment, stop_users_server

from hayfork.system.programs import ripgrep

pytest_plugins = ["launcher_fixtures", "model_fixtures"]

# Starts of the names that change an answer, or lead to the user's own histories and settings.
USERS_VARIABLES = (
    "HAYFORK_", "SGREP_", "RIPGREP_", "GIT_CONFIG", "USE_", "NO_COLOR", "CLAUDE_", "CLINE_",
    "CODEX_", "COPILOT_", "CURSOR_", "GEMINI_", "OPENCODE_", "PI_", "WSL_",
)  # fmt: skip

# A run in the background ignores Ctrl-C, and so would every command that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# With it, each of the thousands of commands would compile an editable install's modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    met = set()
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        test = name.partition("[")[0]
        is_slow = name.startswith(SLOW) or (name.startswith(SLOW_VARIANTS) and test in met)
        met.add(test)
        if name.startswith(QUICK) and "model_store" not in item.fixturenames:
            item.add_marker(pytest.mark.quick)
        if is_slow or not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def rg(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(USERS_VARIABLES):
                patch.delenv(name)
        for name, value in scratch_environment(tmp_path_factory.mktemp("session")).items():
            patch.setenv(name, value)
        path = ripgrep()
        patch.setenv("PATH", str(Path(path).parent), prepend=os.pathsep)
        yield path


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    environment = scratch_environment(tmp_path_factory.mktemp("user"))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield Path(environment["HOME"])
    for name, value in environment.items():  # the test may have changed them
        monkeypatch.setenv(name, value)
    stop_users_server()


@pytest.fixture
def space(tmp_path, home):
    """An empty repository. Its servers are stopped afterwards."""
    with Workspace(tmp_path / "tree") as workspace:
        yield workspace
