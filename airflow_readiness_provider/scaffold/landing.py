"""Where partitions land, as far as a sample's own path tells."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

_DAY = r"(?P<Y>(?:19|20)\d\d)(?:-|_|/(?:month=)?|)(?P<m>\d\d)(?:-|_|/(?:day=)?|)(?P<d>\d\d)"
_FOLDER = re.compile(rf"/(?:\w+=)?(?P<time>{_DAY}(?:(?:T|/(?:hr=|hour=)?)(?P<H>\d\d))?)$")
_FILE = re.compile(rf"(?<!\d)(?P<time>{_DAY}(?:T(?P<H>\d\d))?)(?!\d)(?=[^/]*$)")
MANIFEST, MARKER = "_manifest.json", "_SUCCESS"


@dataclass(frozen=True)
class Landing:
    """`path` and `proof` are templates. `start` is the local time that the sample's path names, if it names one."""

    name: str
    path: str
    proof: str = MARKER
    start: datetime | None = None
    hourly: bool = False


def landing_of(sample: Path, name: str | None = None) -> Landing:
    """A sample in a dated folder, or with a date in its name, shows the layout. Any other gets the usual one."""
    folder = sample if sample.is_dir() else sample.parent
    for pattern, place in ((_FOLDER, folder), (_FILE, sample)):
        text = str(place).replace("{", "{{").replace("}", "}}")
        if not (found := pattern.search(text)) or not (start := _start(found)):
            continue
        before, after = text[: found.start("time")], text[found.end("time") :]
        path, hourly = before + _placeholder(found) + after, bool(found["H"])
        if place == folder:
            own = Path(text[: found.start()]).name if pattern is _FOLDER else before.rpartition("/")[2]
            return Landing(
                name or _word(own), path, MANIFEST if (folder / MANIFEST).exists() else MARKER, start, hourly
            )
        own = (before.rpartition("/")[2] + after).partition(".")[0].strip("_- ") or folder.name
        # One marker for the whole folder would vouch for every day's file.
        return Landing(name or _word(own), path, f"_{path.rpartition('/')[2]}.done", start, hourly)
    name = name or _word(sample.name.partition(".")[0])
    return Landing(name, f"landing/{name}/dt={{partition}}")


def _start(found: re.Match[str]) -> datetime | None:
    with suppress(ValueError):
        return datetime(int(found["Y"]), int(found["m"]), int(found["d"]), int(found["H"] or 0))
    return None


def _placeholder(found: re.Match[str]) -> str:
    spelled, at = "", found.start("time")
    for part in filter(found.group, "YmdH"):
        spelled, at = f"{spelled}{found.string[at : found.start(part)]}%{part}", found.end(part)
    return f"{{start:{spelled}}}"


def _word(text: str) -> str:
    """A name that serves for a file, a table and a DAG alike."""
    word = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:60] or "data"
    return f"data_{word}" if word[0].isdigit() or word in ("staged", "tolerances") else word
