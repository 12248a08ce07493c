"""The manual's samples run, its commands exist, and its links lead somewhere.

A page's blocks run in order in one folder that holds the flights example. A `yaml` block whose first line is a comment
with a file name is written there first. Commands that need a server or an installation stand in blocks without a
language, and only their flags are checked.
"""

import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer

from airflow_readiness_provider import Contract
from airflow_readiness_provider.cli import load_app

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SHELLS = ("", "sh")
# Exit code 1 is a verdict, which several samples are there to show.
READINESS = f'readiness() {{ {shlex.quote(sys.executable)} -m airflow_readiness_provider.cli "$@" || [ $? = 1 ]; }}'
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)


def blocks(text, *languages):
    """The first line's number and the text of each fenced block."""
    found = (each for each in FENCE.finditer(text) if each[2] in languages)
    return [(text.count("\n", 0, each.start(3)) + 1, textwrap.dedent(each[3])) for each in found]


def run_samples(page, folder):
    text, contracts = page.read_text(), []
    for line, block in blocks(text, "yaml"):
        named = re.match(r"# *([\w/-]+\.ya?ml)\b", block)
        path = folder / (named[1] if named else f"line_{line}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
        if re.match(r"(#.*\n|\n)*asset:", block):
            contracts.append(path)
    for path in contracts:
        Contract.load(path)
    for line, block in blocks(text, "python"):
        # The padding makes a traceback's line numbers those of the page.
        script = folder / f"{page.stem}_line_{line}.py"
        script.write_text("\n" * (line - 1) + block)
        runpy.run_path(str(script))
    if commands := [block for _, block in blocks(text, "sh")]:
        done = subprocess.run(["bash", "-ec", "\n".join([READINESS, *commands])], capture_output=True, cwd=folder)
        assert (done.returncode, re.findall(rb"^error: .*", done.stderr, re.MULTILINE)) == (0, []), done.stderr


def unknown_commands(text):
    commands = typer.main.get_command(load_app()).commands
    for _, block in blocks(text, *SHELLS):
        lines = block.replace("\\\n", " ")
        for found in re.finditer(r"(?:^ *(?:\$ )?|&& |\.venv/bin/|exec [\w-]+ )readiness +(.+)", lines, re.MULTILINE):
            name, *words = shlex.split(re.split(r" (?:\||&&|>) ", found[1])[0], comments=True)
            if name not in commands:
                yield from [name] * (name not in ("--help", "COMMAND"))
                continue
            flags = {"--help"} | {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
            given = (word.strip("[]").partition("=")[0] for word in words)
            yield from (f"{name} {flag}" for flag in given if re.match(r"--?[a-z]", flag) and flag not in flags)


def dead_links(page):
    for target in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))):
        name, _, anchor = unquote(target).partition("#")
        path = page.parent / name if name else page
        if not re.match(r"\w+:", target) and not (path.exists() and (not anchor or anchor in anchors(path))):
            yield target


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_samples_run_and_contracts_load(page, request, monkeypatch):
    if blocks(page.read_text(), "python", "yaml", "sh"):
        folder = Path(request.getfixturevalue("flights").file).parent
        monkeypatch.chdir(folder)
        run_samples(page, folder)


@each_page
def test_commands_and_flags_exist(page):
    assert list(unknown_commands(page.read_text())) == []


@each_page
def test_links_resolve(page):
    assert list(dead_links(page)) == []


def test_these_checks_catch_mistakes(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](#bottom) [c](gone.md)\n"
        "```sh\nreadiness chek a.yaml\n$ readiness check a.yaml -p 1 \\\n  --jsn | jq -r .\n```\n"
        "```python\n1 / 0\n```\n"
    )
    assert list(dead_links(page)) == ["#bottom", "gone.md"]
    assert list(unknown_commands(page.read_text())) == ["chek", "check --jsn"]
    with pytest.raises(ZeroDivisionError):
        run_samples(page, tmp_path)
    page.write_text("```sh\nreadiness check absent.yaml\n```\n")
    with pytest.raises(AssertionError, match="Cannot read the contract"):
        run_samples(page, tmp_path)
