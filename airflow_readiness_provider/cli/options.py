"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ContractPath = Annotated[Path, Argument(metavar="CONTRACT", help="The contract's YAML file.", show_default=False)]
Keys = Annotated[list[str] | None, Option("--partition", "-p", metavar="KEY", help="A key, or FIRST..LAST.")]
Reason = Annotated[str | None, Option(help="Why, for the ledger.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be done, and change nothing.")]
Force = Annotated[bool, Option("--force", help="Let a degraded version replace a sound one.")]
FormatOptions = Annotated[
    list[str] | None,
    Option("--format", metavar="OPTION=VALUE", help="How to read FILE, as in delimiter=; or types.zip=VARCHAR."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
