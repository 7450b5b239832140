"""The `msq` command."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

import msq
from msq.cli.options import common_options
from msq.cli.serve import serve
from msq.cli.signals import stop_on_signals, stopped

_INTERRUPTED = 128 + signal.SIGINT


@click.group()
@click.version_option(package_name="msq-ray", prog_name="msq")
def main() -> None:
    """Run Apache Druid's SQL on Ray, against a warehouse in a folder or on S3."""


main.add_command(serve)


@main.command()
@click.argument("script", type=click.File(encoding="utf-8-sig"))
@common_options
def run(script: TextIO, **options: Any) -> None:
    """Run the statements of a SQL file, or of standard input for -."""
    try:
        text = script.read()
    except UnicodeError as fault:
        raise click.BadParameter(f"it is not UTF-8 text: {fault}", param_hint="SCRIPT") from None
    _execute(text, **options)


@main.command(context_settings={"ignore_unknown_options": True})  # SQL may open with a -- comment.
@click.argument("text")
@common_options
def sql(text: str, **options: Any) -> None:
    """Run the statements in TEXT."""
    _execute(text, **options)


@main.command()
@common_options
def shell(warehouse: str, ray: str, output_format: str, variables: tuple[str, ...]) -> None:
    """Run statements as they are typed, or as they come through a pipe."""
    if sys.stdin is None:
        sys.exit("Error: Standard input is closed.")
    with _as_a_command(), msq.connect(warehouse, ray) as db:
        from msq.cli.shell import Shell

        session = Shell(db, output_format, variables)
        if sys.stdin.isatty():
            from msq.cli.terminal import converse

            with msq.connect(warehouse, "off") as catalog:  # So that Tab never waits for Ray.
                converse(session, catalog)
        else:
            session.read(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape"))
            sys.exit(int(session.has_failed))


class _WithoutPandas:
    """Arrow imports pandas, if it can, to make its first array. No command needs it."""

    def find_spec(self, name: str, *place: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def _execute(
    text: str, warehouse: str, ray: str, output_format: str, variables: tuple[str, ...]
) -> None:
    with _as_a_command(), msq.connect(warehouse, ray) as db:
        from msq.cli.script import run_script
        from msq.cli.variables import with_variables

        run_script(db, with_variables(text, variables), output_format)


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Turns each way of failing into a message and an exit status."""
    sys.meta_path.insert(0, _WithoutPandas())
    stop_on_signals()
    if sys.stdout is None:
        sys.exit("Error: Standard output is closed.")
    try:
        yield
    except msq.Error as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt as interruption:
        click.echo(stopped(interruption), err=True)
        sys.exit(_INTERRUPTED)
    except OSError as fault:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exit would flush again.
        if isinstance(fault, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        sys.exit(f"Error: Cannot write the output: {fault.strerror}.")
