"""Seeded damage to good input. For a long run, set FUZZ to a factor such as 200."""

import json
import os
import random
import traceback

from integration_hub.errors import HubError

FACTOR = float(os.environ.get("FUZZ", 1))
SEED = int(os.environ.get("FUZZ_SEED", 0))
DEEP = b"[" * 3000 + b"]" * 3000
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\r\n\t \"'\\/<>[]{}(),;:=&*!?#%@|-."),
    *b".. %00 %2e%2e %ff \\ud800 \\u0000 &#0; &a; _xD800_ //[ :99999 -1 0 1e999 1e-999 NaN null true".split(),
    *("é٣²\u2028😀".encode(), b"9" * 20, b"9" * 5000, b"x" * 300, DEEP),
]
VALUES = [
    *(None, True, 0, -1, 1.5, 10**30, 1e300, "", " ", "x" * 5000, "\0", "\ud800", "²", "http://[", "//a:b"),
    *(
        "0001-01-01T00:00:00+23:00",
        "9999-12-31T23:59:59-23:00",
        "1e999999999",
        [],
        {},
        [None],
        [[]],
        {"a": 1},
    ),
]


def damaged(seeded, good):
    """Half of the time JSON stays JSON, with another value somewhere, which reaches behind its parser."""
    if good[:1] in (b"{", b"[") and seeded.random() < 0.5:
        return json.dumps(_replaced(seeded, json.loads(good))).encode()
    data = bytearray(good)
    for _ in range(seeded.choice([1, 1, 1, 2, 5])):
        start, other = seeded.randint(0, len(data)), seeded.randint(0, len(data))
        new = seeded.choice([b"", seeded.randbytes(1), data[other : other + 40], *seeded.sample(PIECES, 3)])
        data[start : start + seeded.choice([0, 0, 1, 1, 4, 30])] = new
    return bytes(data)


def damaged_text(seeded, good, encoding="utf-8"):
    return damaged(seeded, b" " + good.encode()).removeprefix(b" ").decode(encoding, errors="replace")


def _replaced(seeded, value):
    if not isinstance(value, dict | list) or not value or seeded.random() < 0.15:
        return seeded.choice(VALUES)
    key = seeded.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if seeded.random() < 0.15:
        del value[key]
    else:
        value[key] = _replaced(seeded, value[key])
    return value


def fuzz(rounds, attempt, allowed=HubError):
    """Fails with one trace for each place that raised anything else."""
    faults, whole = {}, 0
    for seed in range(SEED, SEED + int(rounds * FACTOR)):
        try:
            attempt(random.Random(seed))
            whole += 1
        except allowed:
            pass
        except Exception as error:
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "-packages" not in frame.filename
            ]
            ours = [frame for frame in frames if "integration_hub" in frame.filename][-1]
            fault = f"{type(error).__name__} at {ours.filename}:{ours.lineno}"
            faults.setdefault(fault, f"{fault}, FUZZ_SEED={seed}: {str(error)[:150]!r}")
    assert not faults, "\n".join(faults.values())
    assert whole, "Every input was refused, so the good one may not be good."
