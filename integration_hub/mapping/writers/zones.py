"""UTC offsets for whole columns of timestamps, in microseconds since 1970."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from integration_hub.mapping.rows import Indexes

SECOND = 1_000_000
DAY = 86_400 * SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
FIRST, LAST = -719_162 * DAY, 2_932_897 * DAY - 1  # The years 1 to 9999.


def compute_offsets(moments: Indexes, zone: ZoneInfo, *, are_instants: bool) -> Indexes:
    """All rules come from zoneinfo, as for imports. Only a day on which clocks change is asked by row."""
    if zone.key == "UTC":
        return np.zeros(len(moments), np.int64)

    def at(values: Indexes) -> Indexes:
        found = []
        for value in values.clip(FIRST + 2 * DAY, LAST - 2 * DAY).tolist():
            moment = (EPOCH + value * MICROSECOND).replace(tzinfo=UTC if are_instants else zone)
            found.append((moment.astimezone(zone).utcoffset() or timedelta()) // MICROSECOND)
        return np.array(found, np.int64)

    days, which = np.unique(moments // DAY * DAY, return_inverse=True)
    early, late = at(days), at(days + DAY)
    offsets: Indexes = early[which]
    changing = (early != late)[which]
    offsets[changing] = at(moments[changing])
    return offsets
