"""`.airflowignore`, read without loading Airflow."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.compat.version import IGNORE_FILE_SYNTAX


def is_ignored(path: Path, root: Path) -> bool:
    """Whether a file in one of the folders from `root` down names this path itself. The last line that does decides."""
    is_glob = (setting("core", "dag_ignore_file_syntax") or IGNORE_FILE_SYNTAX) == "glob"
    ignored = False
    for folder in reversed(path.relative_to(root).parents):
        for pattern in _patterns(root / folder):
            if not is_glob:
                with suppress(re.error):
                    ignored |= re.search(pattern, str(path.relative_to(root))) is not None
            elif _matches(pattern.removeprefix("!"), path, root / folder):
                ignored = not pattern.startswith("!")
    return ignored


def _patterns(folder: Path) -> list[str]:
    try:
        lines = (folder / ".airflowignore").read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
    return [pattern for line in lines if (pattern := line.partition("#")[0].strip())]


def _matches(pattern: str, path: Path, folder: Path) -> bool:
    if pattern.endswith("/") and not path.is_dir():
        return False
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        return fnmatchcase(path.name, pattern)
    return _matches_parts(pattern.lstrip("/").split("/"), path.relative_to(folder).parts)


def _matches_parts(patterns: list[str], names: tuple[str, ...]) -> bool:
    if not patterns or not names:
        return not patterns and not names
    if patterns[0] == "**":
        return not patterns[1:] or any(_matches_parts(patterns[1:], names[start:]) for start in range(len(names)))
    return fnmatchcase(names[0], patterns[0]) and _matches_parts(patterns[1:], names[1:])
