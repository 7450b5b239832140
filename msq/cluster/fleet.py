"""The pool of worker actors, which grows and shrinks with the work and with the cluster."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from msgspec.structs import replace

from msq.cluster import remote, shared_folder
from msq.cluster.claims import Claims
from msq.cluster.faults import NodeLost
from msq.cluster.pool import Capacity, default_budget
from msq.cluster.recent import RecentNames
from msq.cluster.scheduler import MAX_TASKS_AT_ONCE, Roster, WorkerId
from msq.cluster.wire import Packer
from msq.cluster.worker import Task, Worker
from msq.operators.shuffle_read import read_whole
from msq.plan.runs import InputLost, Run, RunFile, TaskOutput
from segments.batch import Batch
from segments.store import Store
from segments.waiting import canceled

_TICK_SECONDS = 0.5
_BRIEF_SECONDS = 1.0  # Work that ends sooner runs on the workers at hand, and claims nothing.
_GATHER_SECONDS = 10  # That the first worker waits for the others, or it would take all the tasks.
_SILENT_SECONDS = 3
_DEAD_SECONDS = 120
_CLOSE_SECONDS = 10
_NO_CPU_SECONDS = 60  # That the autoscaler gets to bring a first node.
_WARM_WORKERS = 16  # Started before any statement asks for them.


class _Node(NamedTuple):
    cpus: int
    memory: int


@dataclass
class _Member:
    callee: remote.Callee
    used: float
    answer: Future[bool]  # To the last ping.
    asked: float = math.inf  # When, unless that ping only waits for the start.
    running: int = 0
    ready: float = math.inf  # When it had started.

    @property
    def actor(self) -> Any:
        return self.callee.actor


@dataclass
class _Holding:
    """What the workers may have of one try at a statement."""

    nodes: set[str] = field(default_factory=set)
    tasks: int = 0  # That are running, or have left something behind.
    packer: Packer = field(default_factory=Packer)


class Fleet:
    """The workers end with the process that holds it. One thread of its own makes all changes."""

    def __init__(
        self, pool_id: str, holder: str, store: Store, variables: Mapping[str, str]
    ) -> None:
        self.roster = Roster()
        self._id, self._store, self._variables = pool_id, store, variables
        self._idle_seconds = float(variables.get("MSQ_IDLE_SECONDS", 30))
        self._here, self._peers = remote.this_node(), remote.Peers(pool_id)
        self.own_worker = Worker(self._here, pool_id)
        self._worker_class = remote.actor_class(remote.Worker, max_restarts=-1)
        self._wake, self._closing = threading.Event(), False
        self._claims = Claims(holder, self._wake.set)
        self._nodes: dict[str, _Node] = {}
        self._blind: set[str] = set()  # Nodes that do not see the warehouse's folder.
        self._members: dict[WorkerId, _Member] = {}
        self._holdings: dict[str, _Holding] = {}
        self._released = RecentNames()
        self._dead: set[str] = set()
        self._lock = threading.Lock()
        self._demand = 0
        self._peaks = [0, 0]  # Of the last turn and of this one, which bridges gaps between stages.
        self._warming_until = 0.0
        self._overdue: Collection[WorkerId] = ()
        self._quiet = self._surveyed = time.monotonic()  # When there was last nothing to do.
        self._survey()
        self._thread = threading.Thread(target=self._keep_adjusting, name="msq-fleet", daemon=True)
        self._thread.start()

    def want(self, workers: int, overdue: Collection[WorkerId]) -> None:
        is_more = workers > max(self._peaks)
        self._demand, self._overdue = workers, overdue
        self._peaks[-1] = max(self._peaks[-1], workers)
        if is_more and len(self._members) < min(workers, self._cpus):
            self._wake.set()

    def start(self, worker: WorkerId, task: Task) -> Future[TaskOutput]:
        if worker.node in self._blind and shared_folder.touches_warehouse(task.work):
            raise shared_folder.not_shared(self._store.root)
        with self._lock:
            if task.try_id in self._released:  # Another statement's thread was slow to send it.
                raise canceled()
            holding = self._holdings.setdefault(task.try_id, _Holding())
        message = holding.packer.pack(task)
        with self._lock:
            member = self._members.get(worker)
            if member is None:
                raise NodeLost("The worker has been let go.")
            member.running += 1
            holding.nodes.add(worker.node)
            holding.tasks += 1

        def ended(outcome: Future[TaskOutput]) -> None:
            fault = outcome.exception()
            with self._lock:
                member.running, member.used = member.running - 1, time.monotonic()
                holding.tasks -= fault is None and not outcome.result().leaves_state
                if isinstance(fault, NodeLost) and self._members.get(worker) is member:
                    self._forget([worker])
                    self._surveyed = -math.inf
                    self._wake.set()

        outcome: Future[TaskOutput] = Future()
        outcome.add_done_callback(ended)
        member.callee.call(message, outcome)
        return outcome

    def stop(self, worker: WorkerId, task_key: str) -> None:
        if member := self._members.get(worker):
            remote.control(member.actor.stop, retried=False).remote(task_key)

    def check_warehouse_is_shared(self) -> None:
        shared_folder.check_outlasts_job(self._store)
        if self._blind - self._dead:
            raise shared_folder.not_shared(self._store.root)

    def read(self, runs: Sequence[Run]) -> list[Batch]:
        return read_whole(runs, self._here, self._peers.fetch)

    def unreadable(self, files: Sequence[RunFile]) -> set[str]:
        starts = defaultdict[str, list[tuple[int, Run]]](list)
        for file in files:
            starts[file.node].append((0, Run(replace(file, size=0), 0, 0)))
        lost = set()
        for answer in [self._peers.fetch(node, runs, None) for node, runs in starts.items()]:
            try:
                answer()
            except InputLost as fault:
                lost.add(fault.node)
        return lost

    def trim(self, try_id: str, stage: int) -> None:
        for actor in self._holders(self._holdings.get(try_id)):
            remote.control(actor.trim, retried=False).remote(try_id, stage)

    def release(self, try_id: str) -> None:
        with self._lock:
            self._released.add(try_id)
            holding = self._holdings.pop(try_id, None)
        for actor in self._holders(holding):
            # Not retried: Ray would report each one that is still under way when the actors end.
            remote.control(actor.release, retried=False).remote(try_id)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()
        self._claims.keep(0, (), 0)
        self._dismiss(list(self._members.values()))
        self.own_worker.close()

    def _holders(self, holding: _Holding | None) -> list[Any]:
        nodes = holding.nodes if holding and holding.tasks else ()
        return [member.actor for id, member in self._members.copy().items() if id.node in nodes]

    def _keep_adjusting(self) -> None:
        while not self._closing:
            try:
                self._adjust(time.monotonic())
            except Exception:  # Ray's head may be restarting, and the next turn starts afresh.
                logging.getLogger("msq").exception("Cannot adjust the pool of workers.")
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()

    def _adjust(self, now: float) -> None:
        if now - self._surveyed >= _TICK_SECONDS:
            self._surveyed = now
            self._survey()
            self._peaks = [self._peaks[-1], self._demand]
        wanted, warm = max(self._peaks), min(self._cpus, _WARM_WORKERS)
        if now < self._warming_until and len(self._members) < warm:
            wanted = max(wanted, warm)
        if not wanted and not any(member.running for member in list(self._members.values())):
            self._quiet = now
        is_short = len(self._members) < min(wanted, self._cpus) or not self._members
        claiming = is_short or now - self._quiet > _BRIEF_SECONDS
        granted = self._claims.keep(wanted if claiming else 0, self._nodes, now)
        granted &= self._cpus_by_node
        waited = self._claims.waited(now)
        if not granted and waited > (_BRIEF_SECONDS if self._cpus else _NO_CPU_SECONDS):
            granted[self._last_resort()] = 1
        self._hire(granted, now)
        self._let_go(now)
        self._publish(granted if waited > _BRIEF_SECONDS else Counter(), now)

    def _survey(self) -> None:
        nodes = {
            node["NodeID"]: _Node(*(int(node["Resources"].get(r, 0)) for r in ("CPU", "memory")))
            for node in ray.nodes()
            if node["Alive"]
        }
        if nodes == self._nodes:
            return
        joined = [id for id, node in nodes.items() if node.cpus and id not in self._nodes]
        self._blind |= shared_folder.blind_nodes(
            self._store, [id for id in joined if id != self._here]
        )
        self._dead |= self._nodes.keys() - nodes.keys()
        self._cpus_by_node = Counter({id: node.cpus for id, node in nodes.items()})
        self._cpus = self._cpus_by_node.total()
        budgets = [default_budget(node.memory, node.cpus) for node in nodes.values() if node.cpus]
        budget = min(budgets, default=default_budget(nodes[self._here].memory, 2))
        self._nodes, self.capacity = nodes, Capacity(self._cpus or 1, budget, shares_memory=False)
        if joined:
            self._warming_until = time.monotonic() + _GATHER_SECONDS

    def _last_resort(self) -> str:
        """Where one worker runs though no CPU is free, so that no statement waits for ever."""
        at_work = (id.node for id in list(self._members))
        with_cpus = (id for id in (self._here, *self._nodes) if self._nodes[id].cpus)
        return next(at_work, next(with_cpus, self._here))

    def _hire(self, granted: Counter[str], now: float) -> None:
        for id in (WorkerId(node, core) for node in granted for core in range(granted[node])):
            if id not in self._members:
                name = remote.worker_name(self._id, id)
                with suppress(ValueError):  # A dead controller's worker may still have the name.
                    ray.kill(ray.get_actor(name))
                    continue
                actor = self._worker_class.options(
                    name=name,
                    max_concurrency=MAX_TASKS_AT_ONCE,
                    runtime_env=remote.ONE_HEAP,
                    **remote.on_node(id.node),
                ).remote(self._id, id.core, self._variables)
                member = _Member(remote.Callee(actor, id.node), now, remote.ping(actor))
                member.answer.add_done_callback(lambda _: self._wake.set())
                with self._lock:
                    self._members[id] = member

    def _let_go(self, now: float) -> None:
        """The client's node stays in the cluster anyway, so its workers stay warm."""
        with self._lock:
            kept = {self._here}.union(*(each.nodes for each in list(self._holdings.values())))
            kept.update(
                id.node
                for id, member in self._members.items()
                if member.running or member.ready > now or now - member.used < self._idle_seconds
            )
            leaving = self._forget([id for id in self._members if id.node not in kept])
            self._forget([id for id in self._members if id.node in self._dead])
        self._dismiss(leaving)

    def _forget(self, ids: list[WorkerId]) -> list[_Member]:
        """Their nodes get no task until the next roster, as the other workers may be gone too."""
        if nodes := {id.node for id in ids}:
            usable = tuple(id for id in self.roster.usable if id.node not in nodes)
            self.roster = replace(self.roster, usable=usable)
        return [self._members.pop(id) for id in ids]

    def _dismiss(self, members: list[_Member]) -> None:
        started = [member for member in members if member.answer.done()]
        wait([remote.control(m.actor.close).remote().future() for m in started], _CLOSE_SECONDS)
        for member in members:
            ray.kill(member.actor)

    def _is_silent(self, id: WorkerId, member: _Member, now: float) -> bool:
        if member.answer.done():
            if member.ready > now:
                member.ready = member.used = now
            if id in self._overdue and member.running:
                member.answer, member.asked = remote.ping(member.actor), now
            return False
        if now - member.asked > _DEAD_SECONDS:
            ray.kill(member.actor, no_restart=False)
            member.asked = now
        return now - member.asked > _SILENT_SECONDS

    def _publish(self, granted: Counter[str], now: float) -> None:
        """While the cluster is short of CPUs, only the workers that have one get tasks."""
        members = self._members.copy()
        silent = frozenset(id for id in members if self._is_silent(id, members[id], now))
        # Nodes take turns, so that a stage of few tasks still spreads over them.
        able = [id for id in sorted(members, key=lambda id: id.core) if id not in silent]
        ready = [id for id in able if members[id].ready <= now]
        first = min((member.ready for member in members.values()), default=now)
        if len(ready) < len(able) and not self.roster.usable and now - first < _GATHER_SECONDS:
            ready = []
        cpus = granted or self._cpus_by_node
        entitled = [id for id in ready if id.core < cpus[id.node]]
        lost = self._dead | ({id.node for id in silent} - {id.node for id in able})
        roster = Roster(tuple(entitled or ready[:1]), silent, frozenset(lost))
        with self._lock:
            if roster != self.roster and members.keys() == self._members.keys():
                self.roster = roster
