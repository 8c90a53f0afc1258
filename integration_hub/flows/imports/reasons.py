"""Why a message or document was not applied: a code, its parameters, and the text for each reader."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, Self

from integration_hub.errors import DataError, InvalidValueError

if TYPE_CHECKING:
    from integration_hub.mapping import Problem

_MAX_CAUSE_LENGTH = 300
# The parts of a database's or an ERP's error that differ between two rejections with the same cause.
_ERROR_DETAILS = re.compile(r"\s*(CorrelationId:|DETAIL:|Failing row contains).*", re.DOTALL)


class ReasonCode(StrEnum):
    """The values are stored, and docs/imports.md lists those of holds."""

    # Parked or unassigned.
    INVALID_PAYLOAD = "invalid_payload"
    INVALID_DOCUMENT = "invalid_document"
    INVALID_VALUE = "invalid_value"
    UNKNOWN_COMPANY = "unknown_company"
    LOOKUP_FAILED = "lookup_failed"
    HANDLER_REJECTED = "handler_rejected"
    REJECTED = "rejected"
    INTERNAL_ERROR = "internal_error"
    POISON_MESSAGE = "poison_message"
    SEVERAL_RECORDS = "several_records"
    ACTION_RECORD_GONE = "action_record_gone"
    NO_DISPATCH_RULE = "no_dispatch_rule"
    MIXED_DISPATCH_RULES = "mixed_dispatch_rules"
    # Held.
    CHANGED = "changed"
    FOREIGN_RECORD = "foreign_record"
    KEY_TAKEN = "key_taken"
    KEY_CHANGED = "key_changed"
    RECORD_GONE = "record_gone"
    POSTED = "posted"
    LINE_FULFILLED = "line_fulfilled"
    LINE_UNMATCHED = "line_unmatched"
    BASE_UNKNOWN = "base_unknown"
    MAPPING_CHANGED = "mapping_changed"
    LOOKUP_CHANGED = "lookup_changed"
    POSSIBLY_CANCELLED = "possibly_cancelled"
    REMAPPED = "remapped"
    POSSIBLE_DUPLICATE = "possible_duplicate"
    SPLIT_DOCUMENT = "split_document"
    REPEATED_ENTRY = "repeated_entry"
    VERSION_AMBIGUOUS = "version_ambiguous"
    WRITE_UNCONFIRMED = "write_unconfirmed"
    ACTION_UNCONFIRMED = "action_unconfirmed"
    RESTORED = "restored"
    HANDLER_INTERRUPTED = "handler_interrupted"
    HANDLER_RESTORED = "handler_restored"
    # Skipped, cancelled or waiting.
    SUPERSEDED = "superseded"
    CHANGE_IGNORED = "change_ignored"
    CANCELLED = "cancelled"
    SETTLING = "settling"
    RETRYING = "retrying"


# Applying a whole message approves no document that is held for one of these, as a rule.
DOCUMENT_APPROVAL_CODES = frozenset(
    {
        ReasonCode.FOREIGN_RECORD,
        ReasonCode.KEY_TAKEN,
        ReasonCode.KEY_CHANGED,
        ReasonCode.RECORD_GONE,
        ReasonCode.POSTED,
        ReasonCode.POSSIBLE_DUPLICATE,
        ReasonCode.REPEATED_ENTRY,
    }
)


class _Template(NamedTuple):
    text: str
    partner_text: str | None = None  # A partner reads a reason only if its code has this.
    cause: str | None = None  # The text without what is particular to one document, if that differs.


_TEMPLATES = {
    ReasonCode.INVALID_PAYLOAD: _Template("{problem}", "{partner_text}", "{cause}"),
    ReasonCode.INVALID_DOCUMENT: _Template("{problem}", "{partner_text}", "{cause}"),
    ReasonCode.INVALID_VALUE: _Template("{error}", "The value {problem}"),
    ReasonCode.UNKNOWN_COMPANY: _Template("{problem}. It has: {companies}", "{problem}"),
    ReasonCode.LOOKUP_FAILED: _Template("{problem} in {source}", "{problem}"),
    ReasonCode.HANDLER_REJECTED: _Template("{error}", "{error}"),
    ReasonCode.REJECTED: _Template("{error}"),
    ReasonCode.INTERNAL_ERROR: _Template("unhandled {error_type} in the hub: {error} ({location})"),
    ReasonCode.POISON_MESSAGE: _Template(
        "it is poisonous: tried by itself, {failure}{location}",
        cause="it is poisonous: tried by itself, {failure}",
    ),
    ReasonCode.SEVERAL_RECORDS: _Template("the ERP has several documents with this key"),
    ReasonCode.ACTION_RECORD_GONE: _Template(
        "the document is no longer in the ERP, so its action cannot run"
    ),
    ReasonCode.NO_DISPATCH_RULE: _Template("no dispatch rule matches"),
    ReasonCode.MIXED_DISPATCH_RULES: _Template(
        "its records meet different rules, and a message is handed on whole",
        "its records are of different kinds. Send each kind in a message of its own",
    ),
    ReasonCode.CHANGED: _Template("it differs from the document that came earlier under this reference"),
    ReasonCode.FOREIGN_RECORD: _Template(
        "the ERP already has a document with this key, which this route did not write, unless the store is a"
        " restored backup"
    ),
    ReasonCode.KEY_TAKEN: _Template(
        "another route, partner or reference brought the document that has this key in the ERP"
    ),
    ReasonCode.KEY_CHANGED: _Template(
        "this reference was written as ERP document {number}, and now has another key: {key}",
        cause="this reference was written under another key",
    ),
    ReasonCode.RECORD_GONE: _Template(
        "it changes ERP document {number}, which the ERP no longer has under this key",
        cause="it changes a document that the ERP no longer has under this key",
    ),
    ReasonCode.POSTED: _Template(
        "the ERP's document with this key is already posted and cannot be changed. Correct it in the ERP, and"
        " cancel this document"
    ),
    ReasonCode.LINE_FULFILLED: _Template(
        "it removes, replaces or reduces a line that has a shipped, received or invoiced quantity"
    ),
    ReasonCode.LINE_UNMATCHED: _Template(
        "it changes a line that was edited or deleted in the ERP and cannot be matched with certainty"
    ),
    ReasonCode.BASE_UNKNOWN: _Template(
        "the values that the hub last wrote are no longer stored, so the partner's changes cannot be told"
        " from edits in the ERP"
    ),
    ReasonCode.MAPPING_CHANGED: _Template(
        "the mapping was edited after this reference was written, and the edit, not the partner, may cause"
        " this change"
    ),
    ReasonCode.LOOKUP_CHANGED: _Template(
        "a look-up now gives another result for a value that the partner has not changed"
    ),
    ReasonCode.POSSIBLY_CANCELLED: _Template(
        "it may be a document that an operator cancelled before the mapping or the payload was edited"
    ),
    ReasonCode.REMAPPED: _Template(
        "it was applied before its mapping or payload was edited, and has other lines or values now"
    ),
    ReasonCode.POSSIBLE_DUPLICATE: _Template(
        "it may be {earlier}, which was applied under another reference or from another row. Cancel this"
        " document if it is that one, and apply it if not",
        cause="it may be a document that was applied under another reference or from another row",
    ),
    ReasonCode.SPLIT_DOCUMENT: _Template(
        "the message has this document several times, or in parts. If those are its lines, set group_by to"
        " its reference, or choose its first row with when if only that names it, and retry. If the last one"
        " is right, apply the message"
    ),
    ReasonCode.REPEATED_ENTRY: _Template(
        "an earlier entry of the message has the same reference and values. Apply this document if both"
        " count, and cancel it if not. Where files never overlap, a field from _position in reference and"
        " erp.key tells such entries apart"
    ),
    ReasonCode.VERSION_AMBIGUOUS: _Template(
        "its version is a local time in the hour that repeats when the clocks go back, so it may be older or"
        " newer than the applied version"
    ),
    ReasonCode.WRITE_UNCONFIRMED: _Template(
        "an earlier write for this reference got no response, and the ERP does not show its outcome"
    ),
    ReasonCode.ACTION_UNCONFIRMED: _Template(
        "its action got no response, and the document has changed since. Check in the ERP whether it ran"
    ),
    ReasonCode.RESTORED: _Template(
        "the store was restored from a backup, so {subject} already. Check the ERP, then apply or cancel"
    ),
    ReasonCode.HANDLER_INTERRUPTED: _Template(
        "its handler was interrupted, and may have done its work. To run it again:"
        " ihub messages apply{error}",
        cause="its handler was interrupted, and may have done its work",
    ),
    ReasonCode.HANDLER_RESTORED: _Template(
        "the store was restored, so its handler may have run already. To run it: ihub messages apply"
    ),
    ReasonCode.SUPERSEDED: _Template("a newer version has been applied", "a newer version has been applied"),
    ReasonCode.CHANGE_IGNORED: _Template(
        "the ERP already has this document, and on_change is ignore",
        "we have this document already, and do not take changes to it",
    ),
    ReasonCode.CANCELLED: _Template("an operator cancelled it", "an operator cancelled it"),
    ReasonCode.SETTLING: _Template(
        "an earlier call got no response and may still be applied, so nothing is sent until the connection's"
        " settling_time has passed"
    ),
    ReasonCode.RETRYING: _Template("{error}"),
}


@dataclass(frozen=True, slots=True)
class Reason:
    code: ReasonCode
    parameters: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def from_problems(cls, code: ReasonCode, problems: Sequence[Problem], cause: str) -> Self:
        text = "; ".join(map(str, problems))
        partner_text = "; ".join(problem.partner_text for problem in problems)
        return cls(code, {"problem": text, "partner_text": partner_text, "cause": cause})

    @classmethod
    def from_error(cls, error: DataError) -> Self:
        """Only an invalid value is the partner's to read, since other errors describe the ERP."""
        if isinstance(error, InvalidValueError):
            return cls(ReasonCode.INVALID_VALUE, {"error": str(error), "problem": error.problem})
        return cls(ReasonCode.REJECTED, {"error": str(error)})

    @property
    def text(self) -> str:
        return _TEMPLATES[self.code].text.format_map(self.parameters)

    @property
    def cause(self) -> str:
        """The text by which equal problems are grouped."""
        template = _TEMPLATES[self.code]
        cause = (template.cause or template.text).format_map(self.parameters)
        return _ERROR_DETAILS.sub("", cause)[:_MAX_CAUSE_LENGTH]

    @property
    def partner_text(self) -> str | None:
        template = _TEMPLATES[self.code].partner_text
        return template and template.format_map(self.parameters)
