"""Look-ups that ask the ERP or a dataset, for all documents of a batch at once."""

import time
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any

import sqlalchemy as sa

from integration_hub.config.base import suggest
from integration_hub.config.routes import ImportRoute
from integration_hub.config.routes.targets import Lookup
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.imports.identity import ImportDocument, Verdict
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.project import Project
from integration_hub.storage.store.messages import Status

_CACHE_SECONDS = 300
_AT_ONCE = 500

Pairs = Iterator[tuple[Any, Any]]  # A value of `match`, and that row's value of `take`.


class Lookups:
    def __init__(self, project: Project, route: ImportRoute) -> None:
        self._project = project
        self._route = route
        # By field, company and value. Misses are not kept: the next document may have its customer.
        self._known: dict[tuple[str, str, Any], set[Any]] = {}
        self._expires = 0.0

    def resolve_values(self, documents: Sequence[ImportDocument]) -> None:
        """Set each valid document's `resolved_values`, or its `lookup_failure`."""
        if not self._route.lookups:
            return
        if time.monotonic() > self._expires:
            self._known, self._expires = {}, time.monotonic() + _CACHE_SECONDS
        for document in documents:
            document.resolved_values, document.lookup_results = _copy_rows(document.values), {}
        for path, lookup in self._route.lookups.items():
            *children, name = path.split(".")
            uses = [
                (document, row)
                for document in documents
                for row in _rows(document.resolved_values or {}, children)
                if document.checksum and not document.lookup_failure and row.get(name) is not None
            ]
            uncached: dict[str, set[Any]] = {}
            for document, row in uses:
                if (path, document.company, row[name]) not in self._known:
                    uncached.setdefault(document.company, set()).add(row[name])
            errors = {}
            for company, values in uncached.items():
                try:
                    for value, found in _answers(values, self._ask(lookup, company, values)):
                        self._known[path, company, value] = found
                except DataError as error:
                    errors[company] = Verdict(Status.PARKED, Reason.from_error(error))
            for document, row in uses:
                matches = self._known.get((path, document.company, row[name]), ())
                if document.company in errors:
                    document.lookup_failure = errors[document.company]
                elif len(matches) == 1 or (not matches and lookup.missing == "default"):
                    result = next(iter(matches), lookup.default)
                    assert document.lookup_results is not None
                    document.lookup_results[f"{path}={row[name]}"] = str(result)
                    row[name] = result
                elif not document.lookup_failure:
                    subject = f"{name} '{row[name]}'"
                    document.lookup_failure = _describe_failure(
                        document, lookup, subject, has_several=bool(matches)
                    )

    def _ask(self, lookup: Lookup, company: str, values: Collection[Any]) -> Pairs:
        if lookup.dataset:
            return self._from_dataset(lookup, company, values)
        connection = lookup.connection or (self._route.erp.connection if self._route.erp else "")
        if lookup.table:
            return self._from_table(connection, lookup, company, values)
        return self._from_entity(connection, lookup, company, values)

    def _companies(self, connection: str, company: str) -> Sequence[str]:
        """Those to ask: the document's, or all if it has none."""
        enabled = self._project.definitions.connections[connection].companies
        chosen = [name for name in enabled if not company or name.casefold() == company.casefold()]
        if not chosen:
            raise DataError(
                f"'{company}' is not an enabled company of {connection}, so nothing can be looked up"
            )
        return chosen

    def _from_entity(self, connection: str, lookup: Lookup, company: str, values: Collection[Any]) -> Pairs:
        from integration_hub.connectors.odata import ODataConnector

        connector = self._project.connector(connection, ODataConnector)
        entity, match, take = lookup.entity or "", lookup.match, lookup.take
        for name in self._companies(connection, company):
            rows = connector.rows_with(entity, name, match, values, [take])
            # An API may mind letter case, and keeps addresses in lower case and codes in upper.
            missing = {value for value in values if isinstance(value, str)} - {row[match] for row in rows}
            if others := {other for text in missing for other in (text.lower(), text.upper())} - {*values}:
                rows += connector.rows_with(entity, name, match, others, [take])
            yield from ((row[match], row[take]) for row in rows)

    def _from_table(self, name: str, lookup: Lookup, company: str, values: Collection[Any]) -> Pairs:
        from integration_hub.connectors.sql import Sql

        database = self._project.connector(name, Sql)
        table = database.table(lookup.table or "")
        table.require(filter(None, [lookup.match, lookup.take, lookup.company_column]))
        match = table.clause.c[lookup.match]
        query = sa.select(match, table.clause.c[lookup.take])
        if lookup.company_column:
            query = query.where(table.clause.c[lookup.company_column] == company)
        fitted = []
        for value in values:
            try:
                fitted.append(table.fit({lookup.match: value})[lookup.match])
            except DataError:
                continue  # What the column cannot hold is not in it.
        with database.transaction() as connection:
            for chunk in batched(fitted, _AT_ONCE):
                rows = list(connection.execute(query.where(match.in_(chunk))))
                # Ignoring case cannot use an index, so it is tried only for what is still missing.
                texts = {
                    value for value in chunk if isinstance(value, str) and value.lower() != value.upper()
                }
                if missing := [text.lower() for text in texts - {row[0] for row in rows}]:
                    rows += connection.execute(
                        query.where(sa.func.lower(sa.cast(match, sa.Text)).in_(missing))
                    )
                yield from rows

    def _from_dataset(self, lookup: Lookup, company: str, values: Collection[Any]) -> Pairs:
        import pyarrow as pa
        import pyarrow.compute as pc

        lake = self._project.lake_table(str(lookup.dataset))
        connection = self._project.definitions.datasets[lookup.dataset or ""].connection
        wanted = pa.array(map(_folded, values), pa.string())
        for name in self._companies(connection, company):
            partition = lake.partition(name)
            if not partition.commits:
                raise SetupError(f"The dataset {lookup.dataset} has no rows of {name} yet. Load it first.")
            columns = dict.fromkeys([lookup.match, lookup.take])
            for column in columns.keys() - set(partition.schema.names):
                hint = suggest(column, partition.schema.names)
                raise SetupError(f"The dataset {lookup.dataset} has no '{column}'. {hint}")
            for file in partition.files:
                rows = lake.files(name).read(file, pa.schema(map(partition.schema.field, columns)))
                folded = pc.utf8_lower(pc.utf8_trim_whitespace(rows[lookup.match].cast(pa.string())))
                rows = rows.filter(pc.is_in(folded, wanted))
                yield from zip(rows[lookup.match].to_pylist(), rows[lookup.take].to_pylist(), strict=True)


def _rows(values: dict[str, Any], children: Sequence[str]) -> list[dict[str, Any]]:
    if not children:
        return [values]
    return [row for child in values.get(children[0]) or () for row in _rows(child, children[1:])]


def _answers(values: Collection[Any], pairs: Pairs) -> Iterator[tuple[Any, set[Any]]]:
    """Each value that has answers, with those under its own spelling or else under any."""
    exact: dict[str, set[Any]] = {}
    loose: dict[str, set[Any]] = {}
    for match, take in pairs:
        if take not in (None, ""):
            exact.setdefault(str(match).strip(), set()).add(take)
            loose.setdefault(_folded(match), set()).add(take)
    for value in values:
        if found := exact.get(str(value).strip()) or loose.get(_folded(value)):
            yield value, found


def _folded(value: Any) -> str:
    return str(value).strip().lower()


def _copy_rows(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: list(map(_copy_rows, value)) if type(value) is list else value for name, value in values.items()
    }


def _describe_failure(
    document: ImportDocument, lookup: Lookup, subject: str, *, has_several: bool
) -> Verdict:
    age = datetime.now(UTC) - document.message.received_at
    waits = not has_several and lookup.missing == "wait" and age < timedelta(hours=lookup.wait_hours)
    problem = f"{'several entries' if has_several else 'no entry'} for {subject}"
    parameters = {"problem": problem, "source": lookup.table or lookup.entity or lookup.dataset}
    return Verdict(Status.WAITING if waits else Status.PARKED, Reason(ReasonCode.LOOKUP_FAILED, parameters))
