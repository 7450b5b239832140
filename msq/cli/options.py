"""The options that every command takes."""

from collections.abc import Callable

import click


def common_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--warehouse",
            metavar="PATH",
            envvar="MSQ_WAREHOUSE",
            default="warehouse",
            help="The folder or s3://bucket/prefix that holds the tables. "
            "[default: $MSQ_WAREHOUSE, or ./warehouse]",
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
