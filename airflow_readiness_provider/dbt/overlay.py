"""A stand-in for the user's project, made of links to its files, in which one model lies in a scratch schema.

dbt runs it with the user's own profile and target. So every other name, and all that depends on `target`, is as in
production, and this package never reads the profile's credentials.
"""

import json
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from airflow_readiness_provider.errors import ContractError

_PROJECT_FILE = "dbt_project.yml"
_MACROS = "readiness_macros"
_OVERRIDDEN = re.compile(
    rb"(\{%[-+]?\s*macro\s+)(generate_schema_name|run_hooks|process_schema_changes|is_incremental)\b"
)


def make_overlay(project: Path, overlay: Path, settings: Mapping[str, object]) -> None:
    """Fill the new folder `overlay`. `settings` are what our macros get from `readiness_settings()`."""
    config = _config(project)
    macro_paths = config.pop("macro-paths", None) or ["macros"]
    packages = project / _plain(config.get("packages-install-path") or "dbt_packages")
    config["packages-install-path"] = "dbt_packages"
    # A default selector, or a link to what earlier runs left, has no place here.
    _link(project, overlay, but=("dbt_packages", "selectors.yml", "target", "logs"))
    for key in [key for key in config if key.endswith("-paths")]:
        config[key] = [_within(project, overlay, path) for path in config[key] or ()]
    _copy_macros([project / _plain(path) for path in macro_paths], overlay / _MACROS, settings)
    _write_config(overlay, config | {"macro-paths": [_MACROS]})
    for package in sorted(packages.glob(f"*/{_PROJECT_FILE}")):
        linked = overlay / "dbt_packages" / package.parent.name
        _link(package.parent, linked)
        _write_config(linked, _config(package.parent))


def _config(project: Path) -> dict[str, Any]:
    path = project / _PROJECT_FILE
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise ContractError(f"Cannot read {path}: {error}. project_dir is the folder of a dbt project.") from None
    if not isinstance(config, dict):
        raise ContractError(f"{path} describes no dbt project. Correct it.")
    return config


def _write_config(folder: Path, config: Mapping[str, Any]) -> None:
    """The hooks of a whole run are left out: they are about production, which this run does not change."""
    kept = {key: value for key, value in config.items() if key not in ("on-run-start", "on-run-end")}
    (folder / _PROJECT_FILE).write_text(yaml.safe_dump(kept, sort_keys=False))


def _link(source: Path, folder: Path, but: Collection[str] = ()) -> None:
    folder.mkdir(parents=True)
    for each in source.iterdir():
        if each.name not in (_PROJECT_FILE, _MACROS, *but):
            (folder / each.name).symlink_to(each)


def _plain(path: str) -> str:
    if "{{" in path:
        raise ContractError(f"{_PROJECT_FILE} has the path {path}, which only dbt can work out. Write it plainly.")
    return path


def _within(project: Path, overlay: Path, path: str) -> str:
    """A path of the project as the overlay has it. One that climbs out of the project gets a link of its own."""
    if ".." not in Path(path).parts:
        return path
    link = overlay / f"readiness_outside_{len(list(overlay.iterdir()))}"
    link.symlink_to(project / _plain(path))
    return link.name


def _copy_macros(sources: list[Path], folder: Path, settings: Mapping[str, object]) -> None:
    """A project may define a macro only once, so its own versions of ours get other names, by which ours call them."""
    folder.mkdir()
    for index, source in enumerate(sources):
        for file in source.rglob("*"):
            if file.is_file():
                copy = folder / str(index) / file.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(_OVERRIDDEN.sub(rb"\1readiness_own_\2", file.read_bytes()))
    shutil.copyfile(Path(__file__).with_name("macros.sql"), folder / "readiness.sql")
    # Jinja reads JSON's texts, except that dbt would take a brace in one for the end of the block.
    text = json.dumps(json.dumps(settings)).replace("{", r"\u007b").replace("}", r"\u007d")
    macro = "{% macro readiness_settings() %}{{ return(fromjson(TEXT)) }}{% endmacro %}"
    (folder / "settings.sql").write_text(macro.replace("TEXT", text))
