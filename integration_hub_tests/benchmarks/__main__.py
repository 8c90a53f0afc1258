"""Runs every benchmark, or those named, each in a process of its own. Exits with 1 if a check has failed."""

import subprocess
import sys

RUNS = [
    *("mapping", "mapping_shapes", "mapping_memory"),
    *("imports", "inbound_api"),
    *("exports", "exports --rows 20000000 --alone", "writers", "writers shapes"),
    *("datasets", "datasets large", "odata", "transports"),
    *("interfaces", "startup", "daemon", "console", "operations"),
]


def main(*names):
    if unknown := set(names) - {run.split()[0] for run in RUNS}:
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. They are: {', '.join(RUNS)}.")
    failed = []
    for run in RUNS:
        name, *arguments = run.split()
        if name in names or not names:
            print(f"\n{run}", flush=True)
            if subprocess.run([sys.executable, "-m", f"{__package__}.{name}", *arguments]).returncode:
                failed.append(run)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
