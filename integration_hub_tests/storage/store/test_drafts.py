import hashlib
import random

import pytest

from integration_hub.storage.store import payloads
from integration_hub.storage.store.drafts import Draft
from integration_hub.storage.store.payloads import PART_SIZE
from integration_hub_tests.s3 import bucket, s3_server  # noqa: F401
from integration_hub_tests.storage.store.test_payloads import LARGE, add, kept, read  # noqa: F401


def test_a_draft_is_stored_with_the_checksum_of_its_final_bytes(kept):  # noqa: F811
    store, place = kept
    rng = random.Random(1)
    for pieces, goes_back in [(0, False), (1, True), (3, False), (3, True)]:
        expected = bytearray()
        with Draft(store) as draft:
            for _ in range(pieces):
                expected += (piece := rng.randbytes(PART_SIZE // 2 + 1))
                draft.file.write(piece)
            if goes_back:
                draft.file.seek(5)
                draft.file.write(b"size")
                expected[5:9] = b"size"
            payload = draft.finish()
            assert (payload.size, payload.checksum) == (len(expected), hashlib.sha256(expected).hexdigest())
            owner_id = add(store, payload)
        assert read(store, owner_id) == expected
    assert (payloads.sweep(store), len(place.paths())) == (0, 2)


def test_an_unfinished_draft_leaves_no_file(kept):  # noqa: F811
    store, place = kept
    with pytest.raises(ZeroDivisionError), Draft(store) as draft:  # noqa: PT012
        draft.file.write(LARGE)
        raise ZeroDivisionError
    assert place.paths() == []
