"""Runs the snippets of the README and of docs/, page by page and in order, in an empty folder.

A `pde` block is checked, and saved if its first line is a comment that starts with a file name. The `python` blocks of
a page share their names. Each line of a `sh` block must end with status 0, or with the N of a comment `# exit N`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pdesym
from pdesym.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(
    r"(\S*/)?(pip3?|uv|uvx|pipx|micromamba|git clone|python3? -m (venv|pip|pytest)|pytest|torchrun|pdesym reproduce)\b"
    r"|(\.|source) \S*/activate|.*(\.ci/run|benchmarks)"
)
"""Commands that install, run tests or benchmarks, or take hours or several processes."""


def blocks(page):
    text = page.read_text("utf-8")
    for match in BLOCK.finditer(text):
        yield text.count("\n", 0, match.start(3)), match[2], re.sub(f"(?m)^{match[1]}", "", match[3])


def run_spec(text, name):
    if saved := re.match(r"# *([\w-]+\.pde)\b", text):
        Path(saved[1]).write_text(text, "utf-8")
    pdesym.check(pdesym.parse(text, name=name, folder=Path()))


def run_command(command, cli):
    """A plain pdesym command runs in this process, which spares it the imports."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    words = list(words)
    target = words[-1] if words[-2:-1] == [">"] else None
    plain = words[:-2] if target else words
    if words[0] == "cd" and len(words) == 2:
        os.chdir(words[1])
        return 0, ""
    if words[0] == "pdesym" and not any(re.fullmatch(r"[|&;<>()]+|.*\$.*", word) for word in plain):
        outcome = cli(*plain[1:])
        if target:
            Path(target).write_text(outcome.out, "utf-8")
        return outcome.status, outcome.err
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], env=environment, capture_output=True, text=True)
    return done.returncode, done.stderr


def run_shell(text, name, cli):
    lines = r"^.*<<-? *'?(\w+)'?.*\n(?:.*\n)*?\1$|^[^#\n].*"
    for match in re.finditer(lines, text.replace("\\\n", " "), re.MULTILINE):
        expected = re.search(r"# exit (\d+)", match[0])
        commands = [match[0]] if match[1] else [command.strip() for command in match[0].split(" && ")]
        for command in commands:
            if not NOT_RUN.match(command):
                status, complaint = run_command(command, cli)
                is_last = expected and command is commands[-1]
                assert status == (int(expected[1]) if is_last else 0), f"{name}: {command}\n{complaint}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    if page.parent == ROOT:
        Path("specs").symlink_to(ROOT / "specs")
    names = {"__name__": "__main__"}
    for line, language, text in blocks(page):
        assert language in ("pde", "python", "sh", "text"), f"{page.name}:{line}: fence it as pde, python, sh or text"
        if language == "pde":
            run_spec(text, f"{page.name}:{line}")
        elif language == "python":
            exec(compile("\n" * line + text, str(page), "exec"), names)
        elif language == "sh":
            run_shell(text, f"{page.name}:{line}", cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_is_in_the_reference():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`pdesym {name}" not in page] == []
