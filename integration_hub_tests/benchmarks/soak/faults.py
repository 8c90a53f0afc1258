"""What goes wrong besides the kills. Each outage is a generator that yields the seconds to wait."""

import time
from collections import Counter

from integration_hub_tests.benchmarks.soak import disk

# Switches that count, and then methods that act at once.
_SWITCHES = {
    "api": "throttle fail cut_answers drop_after_commit fail_after_commit drop_before_commit"
    " throttle_in_batch short_batch",
    "sftp": "fail_writes fail_closes drop_before_rename drop_after_rename",
    "mailbox": "fail_writes fail_closes drop_after_close drop_before_rename drop_after_rename",
    "share": "throttle sharing_violations cut_downloads drop_before_range drop_before_rename"
    " drop_after_rename drop_after_delete",
    "bus": "fail_sign_ins throttle_sends drop_after_send drop_on_complete lose_locks",
    "http": "throttle drop_before drop_after fail_after cut_answers",
}
_ACTS = {"api": "expire_sign_ins", "http": "expire_sign_ins", "bus": "drop_connections"}


class Mischief:
    """Makes the stand-ins misbehave."""

    def __init__(self, servers, chance):
        self.happened = Counter()
        self._servers, self._chance = servers, chance
        self._switches = [(name, switch) for name, text in _SWITCHES.items() for switch in text.split()]
        self._choices = self._switches + list(_ACTS.items())

    def strike(self):
        name, fault = choice = self._chance.choice(self._choices)
        server = self._servers[name]
        if choice not in self._switches:
            getattr(server, fault)()
        elif getattr(server.faults, fault):
            return
        else:
            setattr(server.faults, fault, 1)
        self.happened[choice] += 1

    def end(self):
        """A fault that no call has met does not count."""
        for name, switch in self._switches:
            self.happened[name, switch] -= self._servers[name].faults.spend(switch)


def crash(postgres):
    postgres.stop()
    yield 3
    postgres.start()


def fill_disk(stage):
    """Room that the hub frees is taken at once. Then a little comes back, so that writes stop halfway."""
    for room in (0, 16 << 10, 128 << 10, 1 << 20):
        end = time.monotonic() + 6
        while not disk.leave_room(stage.disk, room) or time.monotonic() < end:
            yield 0.5
    disk.restore(stage.disk)
    # PostgreSQL shuts down if its log finds no room, and a service manager would start it again.
    yield from crash(stage.stack.postgres)
