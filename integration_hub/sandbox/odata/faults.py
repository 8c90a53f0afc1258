"""The ways in which a stand-in misbehaves on request."""

from collections.abc import Callable
from dataclasses import dataclass

from integration_hub.sandbox.switches import Switches


@dataclass(slots=True)
class Faults(Switches):
    """Set these at any time. A count applies to that many coming requests, and runs down."""

    delay: float = 0  # Seconds before each answer.
    clock_offset: float = 0  # Seconds by which the ERP's clock is ahead.
    throttle: int = 0  # Count of 429 answers.
    retry_after: int | str | None = None  # Sent with those and with failures.
    fail: int = 0  # Count of gateway error pages, which are not JSON.
    fail_status: int = 503
    cut_answers: int = 0  # Count of answers that break off halfway.

    sign_in_seconds: int = 3599  # The lifetime that is announced.
    sign_in_requests: int | None = None  # A sign-in stops working after this many requests.
    refuse_sign_ins: bool = False  # Even fresh ones get 401.

    page_size: int | None = None  # Lowers the largest page.
    ignore_page_size: bool = False  # The client's preference has no effect.
    too_slow_above: int | None = None  # Asking for a larger page gets 504.
    before_page: Callable[[int], object] | None = None  # Given 1, 2, ...: change rows or faults here.
    empty_last_page: bool = False
    repeat_page: bool = False  # Every page is the first.
    link_origin: str | None = None  # Next links point here.
    links_lose_options: bool = False  # Offset links keep only $skip.
    cut_lines: int | None = None  # Expanded lines beyond this many are left to a nested link.

    drop_after_commit: int = 0  # Count of writes that commit and get no answer.
    fail_after_commit: int = 0  # Count of writes that commit and get a gateway error.
    drop_before_commit: int = 0  # Count of writes that get no answer and never commit.
    commit_after_drop: float | None = None  # Those commit after all, this many seconds later.
    throttle_in_batch: int = 0  # Count of batches that succeed outside and hold a 429.
    short_batch: int = 0  # Count of committed batches whose answer lacks its last part.
    keep_header_of_failed_insert: bool = False  # Outside a batch, a bad line leaves the header behind.

    repeat_events: bool = False
    reorder_events: bool = False
    collection_above: int = 1000  # More changes than this become one `collection` notification.

    def disturb[T](self, events: list[T]) -> list[T]:
        events = events[::-1] if self.reorder_events else events
        return events * 2 if self.repeat_events else events
