import os

import billiard
from celery.concurrency.asynpool import AsynPool
from kombu.asynchronous import Hub

from integration_hub.orchestration.workers import patch_child_tracking


def test_a_child_that_has_exited_but_is_not_reaped_is_tracked_again_after_a_reconnect(monkeypatch):
    monkeypatch.setattr(AsynPool, "_untrack_child_process", AsynPool._untrack_child_process)
    patch_child_tracking()
    pool, event_loop = object.__new__(AsynPool), Hub()
    child = billiard.Process(target=os._exit, args=(0,))
    child.start()
    try:
        pool._track_child_process(child, event_loop)
        pool._untrack_child_process(child, event_loop)
        pool._track_child_process(child, event_loop)
        assert list(event_loop.readers) == [child._sentinel_poll]
    finally:
        pool._untrack_child_process(child, event_loop)
        event_loop.close()
        child.join()
