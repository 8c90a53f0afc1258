"""Finds the message that kills its process, and parks it.

A death says nothing about who caused it: workers are also killed from outside. So the messages of a batch
that keeps dying are tried one at a time in a process of their own, while the run watches. A kill from outside
takes the watcher too. Only what the watcher has seen is held against a message: a crash, a hang, or that it
swelled in memory before both died.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from integration_hub.errors import HubError
from integration_hub.flows.imports.attempts import Attempts
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.trial import Death, Trial
from integration_hub.storage.store import open_attempts
from integration_hub.storage.store.messages import Message, Status
from integration_hub.storage.store.open_attempts import OpenAttempt

_TOGETHER = 2  # Deaths of a batch before it is taken apart.
_SEEN = 3  # Deaths of a message alone, with the watcher looking on.
_SWOLLEN = 5  # Deaths of both after it swelled, as when a container is ended whole for its memory.


def is_suspicious(left: OpenAttempt, time_limit: float) -> bool:
    """One that may have hung is not left to do so again."""
    return left.begun >= _TOGETHER or (datetime.now(UTC) - left.began_at).total_seconds() > time_limit


def is_poisonous(message: Message) -> bool:
    return message.reason_code == ReasonCode.POISON_MESSAGE


def try_apart(
    trial: Trial, attempts: Attempts, suspects: Sequence[Message], left: OpenAttempt
) -> list[MessageResult]:
    rest = OpenAttempt(left.route, left.last_id, _TOGETHER, left.began_at)
    results = []
    for message in suspects:
        own = left if left.alone_id == message.id else rest._replace(alone_id=message.id)
        results.append(_try_alone(trial, attempts, message, own))
        attempts.finish(results[-1:], None if message.id == left.last_id else rest)
    return results


def _try_alone(trial: Trial, attempts: Attempts, message: Message, tries: OpenAttempt) -> MessageResult:
    deaths: list[Death] = []
    while True:
        with attempts.lease.store.reading() as connection:
            reached = open_attempts.decided(connection, message.id)
        if reached > tries.reached:  # A long message that gets further each time is only unlucky.
            tries, deaths = tries._replace(swellings=0, reached=reached), deaths[-1:]
        if deaths and (deaths[-1].hung or len(deaths) >= _SEEN):
            return _parked(message, deaths[-1].cause, deaths[-1].place)
        if tries.swellings >= _SWOLLEN:
            return _parked(message, "it took much memory, and the whole run died", "")
        trial.start()
        (result,) = attempts.begin([message], tries)
        try:
            response = trial.process(
                attempts.lease, result, partial(attempts.note, tries._replace(swellings=tries.swellings + 1))
            )
        except HubError:
            attempts.note(tries)
            raise
        if isinstance(response, MessageResult):
            return response
        deaths.append(response)


def _parked(message: Message, failure: str, location: str) -> MessageResult:
    result = MessageResult(message)
    parameters = {"failure": failure, "location": f" ({location})" if location else ""}
    result.set_status(Status.PARKED, Reason(ReasonCode.POISON_MESSAGE, parameters))
    return result
