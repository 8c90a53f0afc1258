"""Edits a dataset's file in place, or says what to commit where that cannot be done."""

import errno
import io
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from integration_hub.config.loader import load_definitions
from integration_hub.errors import SetupError
from integration_hub.project import Project

# A file that is mounted by itself is busy, to whoever would replace it.
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EBUSY)


class ReadOnlyError(SetupError):
    """Holds the whole text of each file, by its path in the project."""

    def __init__(self, files: dict[str, str]) -> None:
        texts = "".join(f"\n\n# {path}\n{text.rstrip()}" for path, text in files.items())
        super().__init__(f"definitions/ is read-only here, so nothing was written. Commit this:{texts}")
        self.files = files


@contextmanager
def editing(project: Project, dataset_id: str) -> Iterator[CommentedMap]:
    """Saves the file and reloads the project's definitions. An edit that would break them is undone."""
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,99}", dataset_id, re.ASCII):
        raise SetupError(f"'{dataset_id}' cannot be a dataset's id. Use letters, digits, _ and -.")
    shown = project.definitions.files.get(("dataset", dataset_id), f"definitions/datasets/{dataset_id}.yaml")
    path, yaml = project.root / shown, YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    old = path.read_bytes() if path.exists() else None
    if old is not None and dataset_id not in project.definitions.datasets:
        raise SetupError(f"{shown} exists already. Choose another id.")
    file = yaml.load(old) if old else CommentedMap()

    def text() -> bytes:
        yaml.dump(file, buffer := io.BytesIO())
        return buffer.getvalue()

    before = text()
    yield file
    if (new := text()) == before:
        return
    try:
        _save(path, new)
    except OSError as error:
        if error.errno in _READ_ONLY:
            raise ReadOnlyError({shown: new.decode()}) from None
        raise SetupError(f"{shown} cannot be written: {error.strerror}.") from None
    try:
        project.definitions = load_definitions(project.root, project.environment)
    except SetupError:
        _save(path, old) if old is not None else path.unlink()
        raise


def _save(path: Path, content: bytes) -> None:
    """In one step, as a run may be reading the definitions."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()
