import gc
import weakref

import pytest

from integration_hub.mapping.collector import paused

pytestmark = pytest.mark.slow


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def frozen_heap():
    """As in a run. The incremental collector otherwise waits for as many new objects as are alive."""
    gc.freeze()
    yield
    gc.unfreeze()


def test_garbage_is_bounded_however_long_a_pause_lasts(frozen_heap):
    gc.collect()
    with paused():
        garbage = weakref.ref(Cycle())
        made = [[] for _ in range(10_000)]
        assert garbage() is not None
        made += [[] for _ in range(600_000)]
        assert garbage() is None


def test_pauses_that_overlap_or_fail_leave_the_collector_as_it_was():
    before, first, second = gc.get_threshold(), paused(), paused()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    with pytest.raises(KeyError), paused():
        raise KeyError
    assert gc.get_threshold() == before
