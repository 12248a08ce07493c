"""The manual's samples run, its commands exist, and its links lead somewhere.

A page's blocks run in order in one folder that holds the flights example. A `yaml` block whose first line is a comment
with a file name is written there first. Commands that need a server or an installation stand in blocks without a
language, and only their flags are checked.

A command in an `sh` block must exit with 0, unless its trailing comment begins with another code, as in `# exits 1`.
In a pipe, one command must exit with that code and the others with 0.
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
# A here-document, or a line with those that continue it.
COMMAND = re.compile(r".*<<-? *['\"]?(\w+).*\n(?:.*\n)*?\1\n|(?:.*(?:\\|\||&&)\n)*.*\n")
PRELUDE = f"""
set -o pipefail
readiness() {{ {shlex.quote(sys.executable)} -m airflow_readiness_provider.cli "$@"; }}
expect() {{
    local line=$1 expected=$2 code failures=
    for code in "${{@:3}}"; do [ "$code" = 0 ] || failures+=" $code"; done
    [ "${{failures:- 0}}" = " $expected" ] && return
    echo "line $line exits${{failures:- 0}}, not $expected" >&2
    exit 1
}}
"""
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda page: page.name
)


def blocks(text, *languages):
    """The first line's number and the text of each fenced block."""
    found = (each for each in FENCE.finditer(text) if each[2] in languages)
    return [(text.count("\n", 0, each.start(3)) + 1, textwrap.dedent(each[3])) for each in found]


def checked_commands(text):
    """Each command of the `sh` blocks, followed by the check of its exit codes."""
    for first, block in blocks(text, "sh"):
        for found in COMMAND.finditer(block):
            line = first + block.count("\n", 0, found.start())
            head = found[0].partition("\n")[0] if found[1] else found[0]
            words = list(shlex.shlex(head, posix=True, punctuation_chars=True))
            if not words:
                continue
            assert not {";", "||", "&"} & set(words), f"line {line} hides an exit code. Write one command a line."
            stated = re.search(r"\s# exits (\d+)\b", head)
            code = int(stated[1]) if stated else 0
            # Code 1 is a verdict. Only a sample of a higher one may print an error.
            errors = "2>&1" if code > 1 else ""
            yield f'{{ {found[0]}}} {errors}; expect {line} {code} "${{PIPESTATUS[@]}}"'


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
    if commands := list(checked_commands(text)):
        done = subprocess.run(["bash", "-c", "\n".join([PRELUDE, *commands])], capture_output=True, cwd=folder)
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

    def run(commands):
        page.write_text(f"```sh\n{commands}\n```\n")
        run_samples(page, tmp_path)

    run("false  # exits 1: as it must\n\n# a remark\nfalse |\n  cat  # exits 1\ncat > a <<'END'\nb; c\nEND\ntest -s a")
    run("readiness check absent.yaml  # exits 2")
    for commands, complaint in {
        "true\nfalse\ntrue": "line 3 exits 1, not 0",
        "true  # exits 1": "exits 0, not 1",
        "(exit 2)  # exits 1": "exits 2, not 1",
        "false | cat": "exits 1, not 0",
        "false | cat && true": "exits 1, not 0",
        "(exit 3) | false  # exits 1": "exits 3 1, not 1",
        "false; true": "hides an exit code",
        "false || true": "hides an exit code",
    }.items():
        with pytest.raises(AssertionError, match=complaint):
            run(commands)


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    homes = (ROOT / "airflow_readiness_provider", ROOT / "tests/stores")
    assert named
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []
