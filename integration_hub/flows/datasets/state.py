"""What a company's last load left for the next one. It is committed with the data.

Columns go by their origins here, so that a rename leaves the state as it is.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec

from integration_hub.config.dataset import Dataset
from integration_hub.errors import SetupError
from integration_hub.flows.datasets.source import Source
from integration_hub.storage.lake.table import Partition

FORMAT = 1  # Of the state, and of all else that the hub keeps in the lake for this company.


class _Format(msgspec.Struct):
    format: int = 1


class Shape(msgspec.Struct, frozen=True):
    """Everything that decides which rows the partition holds. Increments are sound only while it lasts."""

    company_id: str
    entity: str
    table: str | None  # A custom endpoint's, which may be made again on another.
    filter: str | None
    key: tuple[str, ...]
    erp_key: tuple[str, ...]
    business_key: tuple[str, ...]
    modified: tuple[str, ...]
    children: tuple[str, ...]

    @classmethod
    def of(cls, dataset: Dataset, source: Source) -> Self:
        identity = source.identity
        stamp = [identity.modified] if identity.modified else []
        key, erp_key, business_key, modified = (
            tuple(sorted(source.origins(names)))
            for names in (identity.key, identity.erp_key, identity.business_key, stamp)
        )
        children = tuple(sorted(dataset.children))
        subject = (source.company_id, dataset.entity, source.endpoint.table if source.endpoint else None)
        return cls(*subject, dataset.filter, key, erp_key, business_key, modified, children)

    def changes(self, other: Shape) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) != getattr(other, name)]


class Comparison(msgspec.Struct, frozen=True):
    """The last time that all of the ERP's keys were seen, and what the usual loads had missed by then."""

    at: datetime
    erp_rows: int
    late: int = 0  # Rows that were missing or outdated, though older than the overlap.
    surplus: int = 0  # Rows that had gone from the ERP unnoticed.


class State(msgspec.Struct, frozen=True):
    shape: Shape
    url: str
    watermark: datetime
    delete_watermark: datetime
    comparison: Comparison
    # Of the last full load, and those among them that some load since has not read.
    columns: tuple[str, ...]
    interrupted: tuple[str, ...] = ()
    # Rows may be missing or outdated from this stamp on. The next increment reads them.
    behind: datetime | None = None
    # Those that every load since the last full one has read. None in a state that did not record them.
    child_columns: tuple[str, ...] | None = None
    format: int = FORMAT

    @classmethod
    def of(cls, partition: Partition) -> Self | None:
        if not partition.state:
            return None
        if (found := msgspec.json.decode(partition.state, type=_Format).format) > FORMAT:
            raise SetupError(f"the lake has format {found}, and this hub knows {FORMAT}. Upgrade the hub.")
        return msgspec.json.decode(partition.state, type=cls)

    def vanished(self, served: Sequence[str]) -> list[str]:
        return [name for name in self.columns if name not in served]

    def unfilled(self, served: Sequence[str]) -> list[str]:
        """Columns that only a full load would set right."""
        return [name for name in served if name not in self.columns or name in self.interrupted]

    def after_reading(self, served: Sequence[str], watermark: datetime, behind: datetime | None) -> Self:
        interrupted = tuple(name for name in self.columns if name in self.interrupted or name not in served)
        return msgspec.structs.replace(self, watermark=watermark, interrupted=interrupted, behind=behind)
