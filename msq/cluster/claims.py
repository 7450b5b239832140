"""CPUs reserved with Ray. Other jobs respect those granted, and the autoscaler sees the rest.

A claim is a placement group that nothing runs in. So a worker stays warm without holding a CPU,
and a cluster with none free can still run a statement.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import ray

from msq.cluster import remote

_TURN_SECONDS = 10  # Then a CPU is given up and asked for again, so that others get their turn.
_RENEWALS_AT_ONCE = 4
_MAX_WAITING = 16
_WATCH_SECONDS = 1
_WISH_SIZES = (16, 32, 64, 128, 256, 512)
_REGRANT_SECONDS = 2  # Ray may take this long to grant it again, and its worker goes on meanwhile.


@dataclass
class _Claim:
    group: Any
    asked: float
    is_granted: bool = False
    node: str | None = None


def give_up_all(holder: str) -> None:
    """Those of a dead controller, which Ray would keep until the job ends."""
    for group in ray.util.placement_group_table().values():
        if group["name"].startswith(holder) and group["state"] != "REMOVED":
            with suppress(ValueError):  # The client and the janitor may both be at it.
                ray.util.remove_placement_group(ray.util.get_placement_group(group["name"]))


class Janitor:
    """A detached actor that outlives a controller just long enough to give up its claims."""

    def __init__(self, controller: Any, holder: str) -> None:
        itself = ray.get_runtime_context().current_actor

        def watch() -> None:
            try:
                while not remote.ping(controller).exception():
                    time.sleep(_WATCH_SECONDS)
                give_up_all(holder)
            finally:
                ray.kill(itself)

        threading.Thread(target=watch, daemon=True).start()


class Claims:
    def __init__(self, holder: str, on_grant: Callable[[], None]) -> None:
        self._holder, self._on_grant = holder, on_grant
        self._claims: list[_Claim] = []
        self._given_up: list[_Claim] = []
        self._wishes: dict[int, _Claim] = {}  # By size.

    def keep(self, count: int, live_nodes: Container[str], now: float) -> Counter[str]:
        """Have `count` claims in all. Gives how many CPUs each node has granted."""
        for claim in self._claims:
            if claim.is_granted and claim.node is None:
                claim.node = ray.util.placement_group_table(claim.group)["bundles_to_node_id"][0]
        held = [claim for claim in self._claims if claim.node and claim.node in live_nodes][:count]
        due = sum(now - claim.asked > _TURN_SECONDS for claim in held[:_RENEWALS_AT_ONCE])
        self._given_up = [each for each in self._given_up if now - each.asked < _REGRANT_SECONDS]
        self._given_up += (replace(claim, asked=now) for claim in held[:due])
        kept = [*held[due:], *(claim for claim in self._claims if claim.node is None)][:count]
        groups = {claim.group for claim in kept}
        for claim in self._claims:
            if claim.group not in groups:
                ray.util.remove_placement_group(claim.group)
        waiting = sum(claim.node is None for claim in kept)
        more = min(count - len(kept), _MAX_WAITING - waiting)
        self._claims = kept + [self._ask(1, now) for _ in range(more)]
        self._wish_for(count - len(self._claims), now)
        return Counter(claim.node for claim in (*held[due:], *self._given_up) if claim.node)

    def waited(self, now: float) -> float:
        """The seconds for which the oldest claim has not been granted."""
        return now - min((c.asked for c in self._claims if not c.is_granted), default=now)

    def _wish_for(self, cpus: int, now: float) -> None:
        """Hundreds of waiting groups swamp Ray, so a few large ones show the rest of the demand.

        Their sizes double, as the autoscaler ignores a group that it cannot grant whole.
        """
        sizes = [size for size in _WISH_SIZES if 2 * size - _WISH_SIZES[0] <= cpus]
        for size, wish in list(self._wishes.items()):
            if wish.is_granted or size not in sizes:
                ray.util.remove_placement_group(self._wishes.pop(size).group)
        self._wishes |= {size: self._ask(size, now) for size in sizes if size not in self._wishes}

    def _ask(self, cpus: int, now: float) -> _Claim:
        name = f"{self._holder}-{uuid.uuid4().hex}"
        claim = _Claim(ray.util.placement_group([{"CPU": 1}] * cpus, name=name), now)

        def granted(ready: Any) -> None:
            if ready.exception() is None:
                claim.is_granted = True
                self._on_grant()

        claim.group.ready().future().add_done_callback(granted)
        return claim
