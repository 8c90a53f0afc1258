"""What it takes for a file on a disk or a mounted share to survive a power cut."""

import errno
import os
import sys
from pathlib import Path

NEEDS_A_PERSON = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EXDEV}


def make_durably(folder: Path) -> None:
    absent = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in absent:
        sync_folder(each.parent)


def sync_folder(folder: Path) -> None:
    """A new or removed name survives a power cut only once its folder is written."""
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder; their server commits names itself.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
