"""Production's daemon and a Celery worker, which compete with the forks for the same routes."""

from contextlib import suppress

import psutil


class Services:
    def __init__(self, stack, variables):
        self.unexpected_exits = []  # Each with the service's name and its last error.
        self._stack = stack
        self._starts = {
            "redis": stack.start_redis,
            "daemon": lambda: stack.start_daemon(env=variables),
            "worker": lambda: stack.start_worker("worker", env=variables),
        }

    def tend(self):
        """Starts what is not running, as a service manager would."""
        for name, start in self._starts.items():
            if (process := self._stack.services.get(name)) and process.poll() is not None:
                lines = self._stack.log(name).read_text(errors="replace").splitlines()
                error = next((line for line in reversed(lines) if "Error" in line), "no error in its log")
                self.unexpected_exits.append(f"{name} exited with {process.returncode}: {error[:200]}")
                self._stack.kill(name)
            if name not in self._stack.services:
                start()

    def kill(self, name):
        self._stack.kill(name)
        yield 0

    def kill_runs(self):
        for process in self._stack.run_processes("worker"):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        yield 0

    def stop(self):
        self._stack.kill_all()

    def list_runs(self):
        """Those that the daemon started."""
        return [run for run in self._stack.instance.get_runs() if run.remote_job_origin]
