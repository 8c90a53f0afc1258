"""Finds documents that one message has in several parts or several times. No I/O.

Only hashes are kept, since a message can have millions of documents.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

import numpy as np

from integration_hub.config.mapping import Mapping
from integration_hub.config.mapping.formats import Xml
from integration_hub.config.mapping.levels import Child
from integration_hub.config.mapping.review import spine
from integration_hub.config.routes import ImportRoute
from integration_hub.flows.imports.identity import ImportDocument, compute_digest, normalize_key

_NO_FIELDS: frozenset[str] = frozenset()


class SplitDocumentDetector:
    """Finds orders whose rows were not grouped, so that each would replace the lines of the others."""

    def __init__(self, route: ImportRoute, mappings: Sequence[Mapping]) -> None:
        names = route.reference or route.key
        partner = route.partner.field if route.partner else None
        self._names, self._version = [*names, *filter(None, [partner])], route.version
        self._company = route.company.field if route.company else None
        self._fields = [*self._names, *filter(None, [self._company])]
        # Without a reference, documents are parts of one order if look-ups give them the same key.
        self.needs_lookups = not route.reference and not route.lookups.keys().isdisjoint(names)
        group_fields = set(mappings[-1].group_by) if mappings else set()
        is_grouped = bool(group_fields) and group_fields <= set(names) and not self.needs_lookups
        self.is_needed = any(map(_find_row_children, mappings)) and not is_grouped
        self._rows_are_lines = any(map(_has_single_row_documents, mappings))
        self._contents: dict[int, int] = {}
        self._previous_order = 0
        # Hashes of the split orders, by the fields that one of their parts has left empty.
        self._split: dict[frozenset[str], set[int]] = defaultdict(set)

    def add_document(self, document: ImportDocument) -> None:
        order, version = self._compute_hashes(document)
        # Equal rows may be two lines. Equal documents with their own lines are one that came twice.
        content = document.position if self._rows_are_lines else hash(document.checksum)
        if self._contents.setdefault(version, content) != content:
            self._split[_NO_FIELDS].add(version)
        if document.reference is None:
            if self._rows_are_lines and document.position > 1:
                # Many files name an order on its first row only.
                self._split[_NO_FIELDS].add(self._previous_order)
        elif document.verdict:  # Its version, partner or company may be the invalid value.
            empty_fields = frozenset(name for name in self._fields if document.values.get(name) is None)
            self._split[empty_fields].add(order)
        self._previous_order = order

    def is_part(self, document: ImportDocument) -> bool:
        return any(
            not hashes.isdisjoint(self._compute_hashes(document, empty_fields))
            for empty_fields, hashes in self._split.items()
        )

    def _compute_hashes(
        self, document: ImportDocument, empty_fields: frozenset[str] = _NO_FIELDS
    ) -> tuple[int, int]:
        """Hash the order and its version from the values, since an invalid part may have no identity."""
        values = (self.needs_lookups and document.resolved_values) or document.values
        if empty_fields:
            values = values | dict.fromkeys(empty_fields)
        company = normalize_key([values.get(self._company or "")])
        order = compute_digest([document.message.id, *company, *map(values.get, self._names)])
        return hash(order), hash((order, self._version and compute_digest(values.get(self._version))))


class RepeatedEntryDetector:
    """Finds equal entries of one message, such as two equal payments in a bank statement.

    An order that comes twice is a duplicate. An entry without lines, or whose reference is made of amounts or
    dates, may well have happened twice.
    """

    def __init__(self, route: ImportRoute) -> None:
        self._reference = route.reference
        self._hashes = array("q")
        self._counts: dict[int, int] | None = None  # For the hashes that occur more than once.

    def add_document(self, document: ImportDocument) -> None:
        if self._is_entry(document):
            self._hashes.append(_hash_entry(document))

    def count_earlier(self, document: ImportDocument) -> int:
        """Return how many equal entries precede this one. Call it once for each document, in order."""
        if self._counts is None:
            ordered = np.sort(np.asarray(self._hashes))
            self._counts = dict.fromkeys(ordered[1:][ordered[1:] == ordered[:-1]].tolist(), 0)
        if not self._counts or (entry_hash := _hash_entry(document)) not in self._counts:
            return 0
        self._counts[entry_hash] += 1
        return self._counts[entry_hash] - 1

    def _is_entry(self, document: ImportDocument) -> bool:
        if not self._reference or document.checksum is None:
            return False
        values = document.values
        return document.row_count == 1 or any(
            isinstance(values[name], Decimal | date) for name in self._reference
        )


def _hash_entry(document: ImportDocument) -> int:
    return hash((document.message.id, document.identity, document.checksum))


def _find_row_children(mapping: Mapping) -> list[Child]:
    """Return the children that read their document's own row or node: without `each`, or with `each: .`."""
    xml = isinstance(mapping.format, Xml)
    document_path = spine(mapping, (), xml=xml)
    return [
        child for child in mapping.children.values() if spine(child, document_path, xml=xml) == document_path
    ]


def _has_single_row_documents(mapping: Mapping) -> bool:
    """Return True if each document has exactly one child row: no `group_by` and no header record type."""
    children = _find_row_children(mapping)
    has_header_records = mapping.when and any(child.when for child in children)
    return bool(children) and not (mapping.group_by or has_header_records)
