"""The `msq` command."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, TextIO

import click

import msq

_INTERRUPTED = 128 + signal.SIGINT
_CLEAN_UP_SECONDS = 10


@click.group()
@click.version_option(package_name="msq-ray", prog_name="msq")
def main() -> None:
    """Run Apache Druid's SQL on Ray, against a warehouse folder."""


def _common_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--warehouse",
            metavar="PATH",
            help="The folder that holds the tables. [default: $MSQ_WAREHOUSE, or ./warehouse]",
        ),
        click.option(
            "--ray",
            metavar="MODE",
            default="auto",
            show_default=True,
            help="auto, off (this process), local (a private Ray) or a cluster's address.",
        ),
        click.option(
            "--format",
            "output_format",
            type=click.Choice(["table", "csv", "json"]),
            default="table",
            show_default=True,
            help="How rows are written to standard output.",
        ),
        click.option(
            "--var",
            "variables",
            metavar="NAME=VALUE",
            multiple=True,
            help="A value for ${NAME} in the SQL.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@main.command()
@click.argument("script", type=click.File(encoding="utf-8-sig"))
@_common_options
def run(script: TextIO, **options: Any) -> None:
    """Run the statements of a SQL file, or of standard input for -."""
    try:
        text = script.read()
    except UnicodeError as fault:
        raise click.BadParameter(f"it is not UTF-8 text: {fault}", param_hint="SCRIPT") from None
    _execute(text, **options)


@main.command(context_settings={"ignore_unknown_options": True})  # SQL may open with a -- comment.
@click.argument("text")
@_common_options
def sql(text: str, **options: Any) -> None:
    """Run the statements in TEXT."""
    _execute(text, **options)


class _WithoutPandas:
    """Arrow imports pandas, if it can, to make its first array. No command needs it."""

    def find_spec(self, name: str, *place: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def _stop_on_signals() -> None:
    """A signal often comes twice, and must not break off the cleaning up that the first began."""
    deaf_until = 0.0

    def stop(*arguments: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, stop)


def _execute(
    text: str, warehouse: str | None, ray: str, output_format: str, variables: tuple[str, ...]
) -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    _stop_on_signals()
    if sys.stdout is None:
        sys.exit("Error: Standard output is closed.")
    try:
        from msq.cli.session import run_script
        from msq.cli.variables import with_variables

        with msq.connect(warehouse, ray) as db:
            run_script(db, with_variables(text, variables), output_format)
    except msq.Error as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt as interruption:
        click.echo(" ".join(["Stopped.", *getattr(interruption, "__notes__", ())]), err=True)
        sys.exit(_INTERRUPTED)
    except OSError as fault:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exit would flush again.
        if isinstance(fault, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        sys.exit(f"Error: Cannot write the output: {fault.strerror}.")
