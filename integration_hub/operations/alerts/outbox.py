"""Sends each channel the notices that wait for it. They leave the store only once the channel has them."""

import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta

from integration_hub.errors import HubError
from integration_hub.operations.alerts.channels import send
from integration_hub.operations.alerts.settings import channel_names
from integration_hub.project import Project
from integration_hub.storage.store import alerts
from integration_hub.storage.store.alerts import ChannelState

_AT_ONCE = 50  # Notices in one message. A tick sends one, which keeps within any service's rate.
_LONGEST_PAUSE = timedelta(minutes=5)  # Also how long a sender that died keeps its turn.
_WAIT_SECONDS = 20


def send_due(project: Project, now: datetime) -> None:
    with project.store.reading() as connection:
        owed = alerts.channels_owed(connection).intersection(channel_names(project))
    if not owed:
        return
    with project.store.lock("channels") as lease, lease.transaction() as connection:
        known = alerts.channel_states(connection)
        due = [
            state for name in owed if (state := known.get(name, ChannelState(name, now))).not_before <= now
        ]
        for state in due:
            alerts.put_channel(connection, state._replace(not_before=now + _LONGEST_PAUSE))
    # Side by side, and not awaited for long, so that a channel that hangs holds up nothing.
    senders = [threading.Thread(target=_send, args=(project, state, now), daemon=True) for state in due]
    deadline = time.monotonic() + _WAIT_SECONDS
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join(max(0, deadline - time.monotonic()))


def _send(project: Project, state: ChannelState, now: datetime) -> None:
    with suppress(HubError):  # The store has gone. The notices are still in it, and the turn runs out.
        with project.store.reading() as connection:
            notices = alerts.queued(connection, state.name, _AT_ONCE)
        try:
            trouble = send(project, state.name, list(notices.values()))
        except HubError as error:
            trouble, notices = str(error), {}
        since = (state.failing_since or now) if trouble else None
        pause = min((now - since) / 4, _LONGEST_PAUSE) if since and not notices else timedelta()
        with project.store.transaction() as connection:
            alerts.unqueue(connection, notices)
            alerts.put_channel(connection, ChannelState(state.name, now + pause, trouble, since))
