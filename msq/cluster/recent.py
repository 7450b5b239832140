"""A set that forgets, for word that may come before or after what it is about."""

import threading

_REMEMBERED = 10_000


class RecentNames:
    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def add(self, name: str) -> None:
        with self._lock:
            self._names[name] = None
            if len(self._names) > _REMEMBERED:
                del self._names[next(iter(self._names))]
