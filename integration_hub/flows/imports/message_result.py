"""The result of one attempt on a message, aggregated from the outcomes of its documents."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from integration_hub.flows.imports.reasons import Reason
from integration_hub.storage.store.messages import Ending, Message, Outcome, Status

_MAX_REASONS = 5
_STATUSES = list(Status)
_RANKS: dict[str, int] = {status: rank for rank, status in enumerate(_STATUSES)}
_MIN_DELAY, _MAX_DELAY = timedelta(seconds=15), timedelta(minutes=15)


@dataclass
class MessageResult:
    message: Message
    documents: Counter[str] = field(default_factory=Counter)  # By status.
    _message_status: Status | None = None
    _message_reasons: list[Reason] = field(default_factory=list)
    _reason_texts: list[str] = field(default_factory=list)
    _omitted_reason_count: int = 0

    @property
    def status(self) -> Status:
        rank = min(map(_RANKS.__getitem__, self.documents), default=_RANKS[Status.DONE])
        return self._message_status or _STATUSES[rank]

    @property
    def reason(self) -> str | None:
        lines = list(self._reason_texts)
        if self._omitted_reason_count:
            lines.append(f"... and {self._omitted_reason_count} more")
        return "\n".join(lines) or None

    def set_status(self, status: Status, reason: Reason | None = None) -> None:
        """Decide the message as a whole, whatever its documents' outcomes are."""
        self._message_status = status
        if reason:
            if len(self._message_reasons) < _MAX_REASONS:
                self._message_reasons.append(reason)
            self._add_reason_text(reason.text)

    def add_outcome(self, outcome: Outcome) -> None:
        self.documents[outcome.status] += 1
        if outcome.reason:
            self._add_reason_text(f"{outcome.reference or f'Document {outcome.position}'}: {outcome.reason}")

    def build_ending(self) -> Ending:
        ending = Ending(self.status, self.reason)
        if reasons := self._message_reasons:
            partner_reason = "\n".join(filter(None, (reason.partner_text for reason in reasons))) or None
            ending = ending._replace(
                cause=reasons[0].cause, reason_code=reasons[0].code.value, partner_reason=partner_reason
            )
        if ending.status != Status.WAITING:
            return ending
        # The delay grows with the time that the message has waited.
        now = datetime.now(UTC)
        delay = min(max((now - self.message.received_at) / 4, _MIN_DELAY), _MAX_DELAY)
        return ending._replace(not_before=now + delay)

    def _add_reason_text(self, text: str) -> None:
        if len(self._reason_texts) < _MAX_REASONS:
            self._reason_texts.append(text)
        else:
            self._omitted_reason_count += 1
