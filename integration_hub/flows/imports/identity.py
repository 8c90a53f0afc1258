"""A document's fingerprint: what makes two documents the same one, equal in content, or older and newer."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from integration_hub.config.definitions import Definitions
from integration_hub.config.routes import ImportRoute
from integration_hub.config.routes.imports import Setting
from integration_hub.errors import DataError
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.mapping import Document
from integration_hub.storage.store.inbound.ledger import LedgerEntry
from integration_hub.storage.store.messages import Message, Outcome, Status

_SORTED_ENCODER = msgspec.json.Encoder(order="sorted")


class Fingerprint(NamedTuple):
    position: int
    identity: str | None  # None if a value that identifies the document is missing or invalid.
    checksum: str | None  # None if any value is invalid.
    row_count: int
    version: str | None = None


class Verdict(NamedTuple):
    """A status that is decided before the ERP is queried."""

    status: Status
    reason: Reason


@dataclass(slots=True)
class ImportDocument:
    """A mapped document on its way into the ERP. Each step of the pipeline fills in its own fields."""

    message: Message
    position: int
    reference: str | None
    values: dict[str, Any]  # As mapped.
    # Set by staging.
    company: str = ""
    identity: str | None = None
    checksum: str | None = None
    version: str | None = None
    row_count: int = 1
    # Set by reconciliation.
    claim_identity: str | None = None  # Only if it differs from `identity`.
    ledger_entries: tuple[LedgerEntry, ...] = ()  # Those that record this document as applied.
    is_superseded: bool = False  # A later document of its message has been applied under this identity.
    hold: Reason | None = None  # It is planned, and written only on approval.
    approved_plan: str | None = None  # The digest of the plan that an operator approved.
    # Set by look-ups.
    resolved_values: dict[str, Any] | None = None  # `values`, with what the look-ups found.
    lookup_results: dict[str, str] | None = None  # By field and the partner's value.
    lookup_failure: Verdict | None = None  # It counts only if the document needs the ERP.
    # Set by any step: the document is not planned.
    verdict: Verdict | None = None

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.position, self.identity, self.checksum, self.row_count, self.version)

    def adopt_identity(self, identity: str, identity_values: dict[str, Any]) -> None:
        """Take an earlier mapping's identifying values, and so the key that the ERP has."""
        self.values = self.values | {
            name: value for name, value in identity_values.items() if name in self.values
        }
        self.identity = identity
        self.checksum = self.checksum and compute_digest(self.values)

    def build_outcome(
        self, status: Status, reason: Reason | None = None, number: str | None = None, plan: str | None = None
    ) -> Outcome:
        start = self.message.id, self.position, self.reference, status.value
        if reason is None:
            return Outcome(*start, None, None, number, None, None, self.identity, None, plan)
        texts = reason.text, reason.cause
        return Outcome(
            *start, *texts, number, reason.code.value, reason.partner_text, self.identity, self.checksum, plan
        )


class MissingValueError(DataError):
    """A value that identifies or orders the document is empty or unusable."""

    @property
    def reason(self) -> Reason:
        return Reason(
            ReasonCode.INVALID_DOCUMENT, dict.fromkeys(("problem", "partner_text", "cause"), str(self))
        )


class Identifier:
    """Computes the fingerprints of one route's documents."""

    def __init__(self, definitions: Definitions, route: ImportRoute) -> None:
        assert route.erp is not None
        self._route = route
        self._label_fields = route.reference or route.key
        # Empty for a SQL database.
        self._companies = list(definitions.connections[route.erp.connection].source.data.get("companies", ()))

    def identify(self, message: Message, mapped: Document) -> ImportDocument:
        route, values = self._route, mapped.values
        labels = [str(values[name]) for name in self._label_fields if values.get(name) is not None]
        document = ImportDocument(message, mapped.position, "/".join(labels)[:200] or None, values)
        document.row_count = _count_rows(values)
        try:
            reason = self._set_identity(document)
            if route.version and not reason:
                document.version = format_version(get_required_value(values, route.version))
        except MissingValueError as error:
            reason = error.reason
        if problems := mapped.problems:
            first = problems[0]
            cause = " ".join(
                filter(None, [first.field, first.value and f"{first.value[:80]!r}:", first.reason])
            )
            reason = Reason.from_problems(ReasonCode.INVALID_DOCUMENT, problems[:10], cause)
        if reason:
            document.verdict = Verdict(Status.PARKED, reason)
        else:
            document.checksum = compute_digest(values)
        return document

    def _set_identity(self, document: ImportDocument) -> Reason | None:
        route, message, values = self._route, document.message, document.values
        company = _resolve_setting(route.company, values) or message.company
        if (resolved_company := _resolve_company(company, self._companies)) is None:
            problem = f"'{company}' is not a company of the ERP" if company else "the document has no company"
            return Reason(
                ReasonCode.UNKNOWN_COMPANY, {"problem": problem, "companies": ", ".join(self._companies)}
            )
        document.company = resolved_company
        if route.reference:
            partner = _resolve_setting(route.partner, values) or message.partner
            parts = [
                partner,
                resolved_company,
                *[get_required_value(values, name) for name in route.reference],
            ]
        else:
            # The key is included, since an edited mapping can put another document at this position.
            parts = [message.root_id, document.position, *map(values.get, route.key)]
        document.identity = compute_digest([message.route, *parts])
        return None


def get_identity_fields(route: ImportRoute) -> list[str]:
    """Return the mapped fields from which a route with `reference` computes an identity."""
    settings = (route.partner, route.company)
    return [*route.reference, *(setting.field for setting in settings if setting and setting.field)]


def get_required_value(values: dict[str, Any], name: str) -> Any:
    if (value := values.get(name)) is None:
        raise MissingValueError(f"'{name}' is empty, but it identifies the document")
    return value


def _resolve_setting(setting: Setting | None, values: dict[str, Any]) -> str | None:
    if setting is None:
        return None
    return str(get_required_value(values, setting.field)) if setting.field else setting.value


def _resolve_company(company: str, companies: Collection[str]) -> str | None:
    if not companies or company in companies:
        return company
    matches = [name for name in companies if name.casefold() == company.casefold() or not company]
    return matches[0] if len(matches) == 1 else None


def _count_rows(values: dict[str, Any]) -> int:
    row_count = 1
    for value in values.values():
        if type(value) is list:
            for child in value:
                row_count += _count_rows(child) if list in map(type, child.values()) else 1
    return row_count


def format_version(value: Any) -> str:
    """Format a version as a number, so that any two can be compared."""
    if isinstance(value, datetime):
        return f"{int(value.replace(microsecond=0).timestamp())}.{value.microsecond:06}"
    if isinstance(value, date):
        return format_version(datetime.combine(value, time(), UTC))
    if not isinstance(value, int | Decimal):
        raise MissingValueError(f"the version '{value}' is neither a number nor a date")
    return str(value)


def normalize_key(key: Iterable[Any]) -> list[Any]:
    """ERPs trim codes and change their case, and many databases ignore both."""
    return [value.strip().casefold() if isinstance(value, str) else value for value in key]


def compute_digest(value: Any) -> str:
    """Stored digests must keep matching: a change to this function needs a migration."""
    return hashlib.blake2b(_SORTED_ENCODER.encode(_canonicalize(value)), digest_size=16).hexdigest()


def _canonicalize(value: Any) -> Any:
    """Omit empty values and format 1.50 as 1.5, so that neither counts as a change."""
    value_type = type(value)
    if value_type is Decimal:
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if value_type is dict:
        canonical = {}
        for name, item in value.items():
            if type(item) is str:
                canonical[name] = item
            elif item is not None and (not isinstance(item, list) or item):
                canonical[name] = _canonicalize(item)
        return canonical
    if value_type is list or value_type is tuple:
        return [item if type(item) is str else _canonicalize(item) for item in value]
    return value
