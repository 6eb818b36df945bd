"""The `allo-like` command. Each command imports what it needs when it runs, so that all start quickly."""

from typing import Annotated

import typer

import allo_like
from allo_like.cli import commands, doctor, scripts, tune
from allo_like.cli.common import guarded

app = typer.Typer(
    help="An accelerator design language in Python.",
    epilog="Exit codes: 0 done, 1 a check failed, 2 bad usage, 3 the design was refused, "
    "4 a tool is missing or failed, 70 a fault of allo-like, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"allo-like {allo_like.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (commands.build, commands.cosim, commands.synth, commands.report, tune.tune, doctor.doctor):
    app.command()(guarded(command))
app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})(scripts.run)
