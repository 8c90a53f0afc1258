"""Flags in a SQL table."""

from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from integration_hub.config.routes.export_sources import Mark
from integration_hub.connectors.fencing import before_write
from integration_hub.connectors.sql import Sql, statements
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.exports.keys import key_column
from integration_hub.flows.exports.marks import Unchanged, at_a_time
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.sources.sql import key_filters, spellings


class TableMarks:
    def __init__(self, plan: Plan, mark: Mark) -> None:
        self._db = plan.project.connector(str(plan.route.erp.connection), Sql)
        self._plan, self._mark = plan, mark
        self._names = mark.key or plan.route.key
        self._table = self._db.table(str(mark.table))
        self._table.require([*self._names, mark.flag, *filter(None, [mark.at])])
        names = self._db.dialect.identifier_preparer
        self._quote = names.quote
        self._from = names.format_table(self._table.clause)
        self._key = list(map(names.quote, self._names))
        self._flag = names.quote(mark.flag)
        # Every database reads these as a boolean, a bit or a number.
        self._sent, self._unsent = mark.sent or "1", "0" if mark.unsent is None else mark.unsent

    def pending(self, company: str, notes: Notes) -> list[str]:
        self._refuse_other_values()
        key = ", ".join(self._key)
        unsent = spellings(self._db, [self._unsent]) + [""] * (not self._unsent.isdigit())
        values = {f"unsent_{number}": value for number, value in enumerate(unsent)}
        # One lookup for each value, unsorted: for a list or an order, SQLite would scan the table.
        tests = ["is null", *(f"= :{name}" for name in values)]
        query = " union all ".join(
            f"select {key} from {self._from} where {self._flag} {test}" for test in tests
        )
        rows = pa.Table.from_batches(self._db.read(query, values))
        if not len(rows):
            return []
        ordered = rows.sort_by([(name, "ascending") for name in self._names]).combine_chunks().to_batches()
        keys = [key for batch in ordered for key in key_column(batch, self._names).to_pylist()]
        if None in keys:
            # No error: it may be a draft that gets its number later, and must not hold up the rest.
            lacking = " or ".join(self._names)
            notes.warn(f"{self._table.name} has rows without {lacking}. They are sent once they have it.")
        return [key for key in dict.fromkeys(keys) if key is not None]

    def check(self, company: str, keys: Sequence[str]) -> None:
        try:
            self._fit_time(datetime.now(UTC).replace(microsecond=0))
        except DataError as error:
            raise SetupError(f"mark's at needs a column for an instant. {error}") from None
        key = ", ".join(self._key)
        for condition, values in key_filters(self._db, self._key, keys):
            query = f"select {key} from {self._from} where {condition} group by {key} having count(*) > 1"
            for batch in self._db.read(query, values):
                for shared in key_column(batch, self._names).to_pylist():
                    raise SetupError(
                        f"Several rows of {self._table.name} have the key {shared},"
                        " so marking one would mark others that were not sent. Add a column to the key."
                    )

    def set(self, company: str, keys: Sequence[str], unchanged: Unchanged, at: datetime, again: bool) -> None:
        dialect = self._db.dialect.name
        row = {self._mark.flag: spellings(self._db, [self._sent])[-1]} | self._fit_time(at)
        changes = ", ".join(f"{self._quote(name)} = :new_{number}" for number, name in enumerate(row))
        new = {f"new_{number}": value for number, value in enumerate(row.values())}
        unset = f"({self._flag} is null or {self._flag} <> :new_0)"
        for some in at_a_time(self._plan, keys, 5_000):
            with self._db.transaction() as connection:
                before_write()
                # A SQLite transaction holds the whole database. None of these locks keeps a reader out.
                for condition, values in (
                    key_filters(self._db, self._key, some) if dialect != "sqlite" else ()
                ):
                    lock = (
                        f"with (updlock) where {condition}"
                        if dialect == "mssql"
                        else f"where {condition} for update"
                    )
                    connection.execute(
                        statements.bind(f"select 1 from {self._from} {lock}", values, dialect)
                    ).all()
                for condition, values in key_filters(self._db, self._key, unchanged(some)):
                    due, bound = f"({condition}) and {unset}", {**values, **new}
                    update = f"update {self._from} set {changes} where {condition if again else due}"
                    connection.execute(statements.bind(update, bound, dialect))
                    left = statements.bind(f"select count(*) from {self._from} where {due}", bound, dialect)
                    if connection.scalar(left):  # Every run would send them again.
                        raise SetupError(
                            f"{self._table.name}.{self._mark.flag} did not stay set."
                            " Look for a trigger that clears it, or a policy that hides rows from an update."
                        )
                before_write()

    def _fit_time(self, at: datetime) -> dict[str, object]:
        if not self._mark.at:
            return {}
        try:
            return self._table.fit({self._mark.at: at})
        except DataError:
            # In the hour that repeats, an ambiguous local time is better than a delivery left unmarked.
            return self._table.fit({self._mark.at: at.astimezone(self._db.time_zone).replace(fold=0)})

    def _refuse_other_values(self) -> None:
        """A flag that says N where 0 is expected would never be sent, with no word said."""
        low, high = (spellings(self._db, [value])[-1] for value in sorted([self._sent, self._unsent]))
        flag = self._flag
        tests = [f"{flag} < :low", f"{flag} > :low and {flag} < :high", f"{flag} > :high"]
        query = " union ".join(f"select {flag} from {self._from} where {test}" for test in tests)
        known = {self._sent, self._unsent, *[""] * (not self._unsent.isdigit())}
        for batch in self._db.read(query, {"low": low, "high": high}):
            for value in batch[0].to_pylist():
                if str(value).strip() not in known:
                    raise SetupError(
                        f"{self._table.name}.{self._mark.flag} holds '{value}', which is neither {self._sent}"
                        f" nor {self._unsent}. Correct it, or give mark the values sent and unsent."
                    )
