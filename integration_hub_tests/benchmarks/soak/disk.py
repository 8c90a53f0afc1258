"""A file system of the soak's own, whose quota can be lowered while it is in use."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

_QUOTA = 2 << 30


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_QUOTA}", "ihub-soak", folder]
    if not shutil.which("mount") or subprocess.run(mount).returncode:
        sys.exit("The soak mounts a small disk to fill. Run it on Linux, as root.")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def leave_room(folder, room):
    """Whether it worked: a quota below what is used by now is refused."""
    return not _resize(folder, shutil.disk_usage(folder).used + room, capture_output=True).returncode


def restore(folder):
    _resize(folder, _QUOTA, check=True)


def _resize(folder, size, **options):
    return subprocess.run(["mount", "-o", f"remount,size={size}", folder], **options)
