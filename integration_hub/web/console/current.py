"""The project as its files are now, for a server that outlives edits to them."""

import os
import threading
import time

from integration_hub.errors import HubError
from integration_hub.project import Project

_LOOK_EVERY = 1.0  # Seconds.


class Current:
    def __init__(self, project: Project) -> None:
        self.problem: str | None = None  # Why today's files do not load. The last good ones then stay.
        self._first = self._project = project
        self._lock = threading.Lock()
        self._stamps = self._read_stamps()
        self._looked = time.monotonic()

    def project(self, *, look: bool = False) -> Project:
        with self._lock:
            if look or time.monotonic() - self._looked > _LOOK_EVERY:
                self._looked, before, self._stamps = time.monotonic(), self._stamps, self._read_stamps()
                if before != self._stamps:
                    self._reload()
            return self._project

    def close(self) -> None:
        if self._project is not self._first:  # That one belongs to the caller.
            self._project.close()

    def _reload(self) -> None:
        try:
            loaded = Project.load(self._project.root)
        except HubError as error:
            self.problem = str(error)
        else:
            self.close()
            self._project, self.problem = loaded, None

    def _read_stamps(self) -> dict[str, tuple[int, int]]:
        paths = [str(self._project.root / ".env")]
        for folder, _, names in os.walk(self._project.definitions.folder):
            paths += (f"{folder}/{name}" for name in names if not name.endswith(".pyc"))
        stamps = {}
        for path in paths:
            try:
                found = os.stat(path)  # noqa: PTH116  (Path objects would triple the time.)
            except OSError:
                continue
            stamps[path] = found.st_mtime_ns, found.st_size
        return stamps
