"""The manual's examples run, its links lead somewhere, and it leaves out no command or key."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rowgate.cli import COMMANDS, parser_for
from rowgate.contract.column import Column
from rowgate.contract.model import Terms
from rowgate.engine.limits import Gate, Judged
from rowgate.io.reading import Read
from rowgate.settings import settings_of
from rowgate.steps.step import MODULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(*names):
    return "\n".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in names)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    """A block with a title is a file. The sh and python blocks run in order; python ones share their names."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    names = {}
    for language, info, body in FENCE.findall(page.read_text(encoding="utf-8")):
        if title := re.search(r'title="([^"]+)"', info):
            (tmp_path / title[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title[1]).write_text(body, encoding="utf-8")
        elif language == "sh" and "no-run" not in info:
            done = subprocess.run(["bash", "-ec", body], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{body}\n{done.stdout}\n{done.stderr}"
        elif language == "python" and "no-run" not in info:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(tmp_path)
                exec(compile(body, str(page), "exec"), names)


@pytest.mark.slow
def test_examples_type_check(tmp_path):
    (tmp_path / "short.py").write_text('import rowgate; rowgate.Contract(columns={"a": "integer"}, tables={"t": "t"})')
    for number, page in enumerate(PAGES):
        blocks = FENCE.findall(page.read_text(encoding="utf-8"))
        code = [body for language, info, body in blocks if language == "python" and "no-run" not in info]
        (tmp_path / f"page_{number}.py").write_text("\n".join(code), encoding="utf-8")
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_documented(command):
    manual = text_of(*(page.name for page in PAGES[2:]))
    options = set(re.findall(r"--[a-z][a-z-]+", parser_for(command).format_usage()))
    assert f"rowgate {command}" in text_of("commands.md")
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    ("keys", "pages"),
    [
        ([key for part in (Terms, Column, Judged, Gate) for key in settings_of(part)], ["contract.md"]),
        (list(settings_of(Read)), ["reading.md"]),
        (list(MODULES), ["steps.md", "jobs.md"]),
    ],
)
def test_every_key_is_documented(keys, pages):
    assert [key for key in keys if not re.search(rf"`{key}\b", text_of(*pages))] == []
