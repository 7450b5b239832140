"""Turns whatever goes wrong into an `Error`, so that users never meet another exception."""

import errno
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ingest.errors import NeedsWiderTypes
from segments.errors import Error


class NeedsCluster(Exception):
    """The statement is too large for this process, and has changed nothing."""


class NeedsNewTry(Exception):
    """Lost runs came out differently when made again, or no task is left to ask for them."""


class WorkerLost(Exception):
    """The actor's process died, and has been started again."""


class NodeLost(Exception):
    """The actor is gone for good, usually with its node."""


def allow_deep_plans() -> None:
    """Walks of a plan recurse, and the binder allows a few hundred levels."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (Error, NeedsWiderTypes, NeedsCluster, NeedsNewTry):
        raise
    except MemoryError as fault:
        raise Error("NotEnoughMemory", "Memory ran out. Lower memoryLimit.") from fault
    except RecursionError as fault:
        raise Error("InvalidInput", "The statement is nested too deeply.") from fault
    except Exception as fault:
        if isinstance(fault, OSError) and fault.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"{tempfile.gettempdir()} is full. Free it, or point TMPDIR at a larger disk."
            raise Error("NotEnoughTemporaryStorage", message) from fault
        # The cause does not survive the trip from a worker, so the message names the place.
        place = traceback.extract_tb(fault.__traceback__)[-1]
        where = f"{place.filename.rpartition('/')[2]}:{place.lineno}"
        raise Error("UnknownError", f"{type(fault).__name__} at {where}: {fault}") from fault
