"""`msq serve`."""

from __future__ import annotations

import os
import socket
import sys

import click

from msq.cli.options import common_options
from msq.cli.variables import with_variables
from segments.errors import Error

_TOKEN_VARIABLE = "MSQ_TOKEN"
_LIBRARIES = ("httptools", "starlette", "uvicorn")


@click.command()
@common_options
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="Where to listen. Any address but loopback needs a token.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8888,
    show_default=True,
    help="0 takes a free one.",
)
@click.option(
    "--token",
    envvar=_TOKEN_VARIABLE,
    help=f"What clients must send, as Bearer or as Basic's password. [default: ${_TOKEN_VARIABLE}]",
)
@click.option(
    "--allow-read",
    metavar="PREFIX",
    multiple=True,
    help="A folder, URL, bucket, database or env:NAME that SQL may read. Repeat it for more.",
)
@click.option(
    "--allow-write",
    metavar="PREFIX",
    multiple=True,
    help="A folder or s3://bucket/prefix that SQL may export to. Repeat it for more.",
)
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Another name that clients reach the server by, such as a proxy's.",
)
@click.option(
    "--max-queue",
    type=click.IntRange(1, 4000),
    metavar="N",
    default=200,
    show_default=True,
    help="How many statements may be unfinished. More are refused with 429.",
)
def serve(
    warehouse: str,
    ray: str,
    output_format: str,  # Each request names its own, and no rows go to standard output.
    variables: tuple[str, ...],
    host: str,
    port: int,
    token: str | None,
    allow_read: tuple[str, ...],
    allow_write: tuple[str, ...],
    allow_host: tuple[str, ...],
    max_queue: int,
) -> None:
    """Answer Druid's HTTP API, and show the console."""
    if token is not None and (not token or token != token.strip() or not token.isprintable()):
        raise click.BadParameter("it must be text, with no space around it.", param_hint="--token")
    os.environ.pop(_TOKEN_VARIABLE, None)  # Workers have no use for it.
    try:
        from ingest.access import Access
        from msq.server import listening
        from msq.server.service import Service
    except ModuleNotFoundError as missing:
        if (missing.name or "").partition(".")[0] not in _LIBRARIES:
            raise
        from ingest.errors import missing_extra

        sys.exit(f"Error: {missing_extra('msq serve', 'server').message}")

    def filled(script: str) -> str:
        """Without --var, a client's `${x}` is its own text."""
        return with_variables(script, variables) if variables else script

    try:
        filled("")  # A malformed --var stops the start.
        access = Access.within(allow_read, allow_write)
        with listening.listener_at(host, port, token is not None) as listener:
            service = Service(warehouse or "warehouse", ray, access, max_queue, filled)
            names = [host, *allow_host, *([socket.gethostname()] if token else [])]
            line = f"msq is serving {service.warehouse.store.root} at {listening.url_of(listener)}/"
            listening.serve(service, listener, token, names, lambda: click.echo(line))
    except Error as error:
        sys.exit(f"Error: {error}")
