"""How long each file of a folder has lain unchanged.

The sensor notes in the store when it first saw each, so that a run waits only for the rest of `min_age`.
"""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.connectors.files import FileInfo
from integration_hub.storage.store import Store, cursors

LOOK_AGAIN = 0.5  # Seconds between the two listings that show a file to be at rest.
_LAUNCH = 5  # Seconds ahead of its time that a file is reported, since the next tick would be later.
_NOTED = 1000  # Files. Those behind them are timed by the run alone.


class Resting:
    def __init__(self, store: Store, source: str, min_age: float, *, is_local: bool) -> None:
        self._store = store
        self._cursor = f"{source} seen"
        self._min_age = min_age
        self._is_local = is_local
        self._since: dict[tuple[str, str], float] = {}  # By name and version, on the monotonic clock.

    def recall(self) -> None:
        """Takes over what the sensor has noted."""
        with self._store.reading() as connection:
            noted = json.loads(cursors.get(connection, self._cursor) or "[]")
            if noted:
                offset = _offset(connection)
                self._since |= {(name, version): at - offset for name, version, at in noted}

    def see(self, files: Sequence[FileInfo]) -> None:
        now = time.monotonic()
        self._since = {_key(file): self._since.get(_key(file), now) for file in files}

    def left(self, file: FileInfo, listed_at: float) -> float:
        """The seconds that it had still to rest when it was listed."""
        at_rest = max(0, listed_at - self._since[_key(file)])
        left = self._min_age - at_rest
        # A server's clock may be hours off, so only a local file's own time can shorten the wait.
        if self._is_local:
            age = (datetime.now(UTC) - file.modified).total_seconds() - (time.monotonic() - listed_at)
            return min(left, max(LOOK_AGAIN - at_rest, self._min_age - age))
        return left

    def get_unchanged_seconds(self, file: FileInfo) -> float:
        """For how long the file is known to have been unchanged."""
        seconds = time.monotonic() - self._since.get(_key(file), time.monotonic())
        age = (datetime.now(UTC) - file.modified).total_seconds() if self._is_local else 0
        return max(seconds, age)

    def any_due(self, files: Sequence[FileInfo], listed_at: float) -> bool:
        """Notes the files, and says whether one will have rested by the time that a run has started."""
        self.recall()
        before, files = set(self._since), files[:_NOTED]
        self.see(files)
        if before != self._since.keys():
            with self._store.transaction() as connection:
                offset = _offset(connection)
                noted = [(*key, at + offset) for key, at in self._since.items()]
                cursors.put(connection, self._cursor, json.dumps(noted))
        # One that has changed since the last tick is being written, and would start run after run.
        changed = {name for name, _ in before - self._since.keys()}
        return any(self.left(file, listed_at) <= (0 if file.name in changed else _LAUNCH) for file in files)


def _key(file: FileInfo) -> tuple[str, str]:
    return file.name, file.version


def _offset(connection: sa.Connection) -> float:
    """From the monotonic clock to the store's, on which sensor and run agree from any machine."""
    if connection.dialect.name == "sqlite":
        return time.time() - time.monotonic()
    now = connection.execute(sa.select(sa.extract("epoch", sa.func.clock_timestamp()))).scalar_one()
    return float(now) - time.monotonic()
