"""Runs many sequences: four in five on SQL, and the others on the three ERPs' mock servers."""

import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from integration_hub_tests.flows.imports.sequences.targets import open_driver

_TARGETS = ["sql", "sql_with_ids"] * 6 + ["bc", "fo", "b1"]


def main(first_seed, count):
    sequences, steps, failures, started = Counter(), Counter(), 0, time.monotonic()
    with tempfile.TemporaryDirectory() as directory:
        for name in dict.fromkeys(_TARGETS):
            with ExitStack() as stack:
                driver = open_driver(stack, name, Path(directory, name))
                for seed in range(first_seed, first_seed + count):
                    if _TARGETS[seed % len(_TARGETS)] == name:
                        sequences[name] += 1
                        try:
                            steps.update(driver.run_sequence(seed))
                        except Exception:
                            failures += 1
                            print(f"On {name}:", traceback.format_exc(), flush=True)
    print(f"{count:,} sequences in {time.monotonic() - started:.0f} s, {failures} failed: {dict(sequences)}")
    print(f"Steps: {dict(steps)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
