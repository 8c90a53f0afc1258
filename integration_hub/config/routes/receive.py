"""Where an import route's messages come from. An entry's keys show its kind."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from integration_hub.config.base import Model, OneOrMany, nearest
from integration_hub.config.routes.base import Folder
from integration_hub.config.routes.receive_http import Endpoint, Poll


class Files(Model):
    folder: Folder = "."  # Where files arrive.
    pattern: OneOrMany[str] = Field(default=("*",), min_length=1)  # For the name. Letter case is ignored.
    # Where a stored file goes. Without it the file is removed, and the store holds the only copy.
    archive: Folder | None = None
    # Leaves files where they are, and remembers which were taken.
    read_only: bool = False
    # Seconds for which a file must have stayed unchanged.
    min_age: float = Field(default=5, ge=0, le=900)
    # Seconds for which a writer may pause in the middle of a file. By default, 12 times min_age.
    max_stall: float | None = Field(default=None, ge=0, le=86400)
    # The ending of a second file that says the first is complete. It replaces the wait.
    marker: str | None = Field(default=None, min_length=1)
    company: str | None = None  # The company of these messages.

    @property
    def stall_seconds(self) -> float:
        """`max_stall` with its default. A marker shows that the writer has finished."""
        if self.marker:
            return 0
        return 12 * self.min_age if self.max_stall is None else self.max_stall

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if any("/" in pattern for pattern in self.pattern):
            raise ValueError(
                "a pattern sees only a file's name. Give each folder a receive entry of its own."
            )
        if self.archive is not None and self.read_only:
            raise ValueError("files in a read-only folder cannot be archived. Remove archive or read_only.")
        if self.archive is not None and self.archive.casefold() == self.folder.casefold():
            raise ValueError("archived files would be received again. Give archive another folder.")
        return self


class Search(Model):
    """A search definition: it claims some of the messages of a Service Bus queue or subscription."""

    queue: str | None = None  # The queue.
    topic: str | None = None  # In place of queue: the topic.
    subscription: str | None = None  # The topic's subscription.
    dead_letter: bool = False  # Reads its dead letters.
    content_type: str | None = None  # Claims only messages of this type.
    subject: str | None = None  # Claims only messages with this subject.
    # Among equally specific definitions the lowest above 0 wins.
    priority: int = Field(default=0, ge=0)
    company: str | None = None  # The company of these messages.

    @model_validator(mode="after")
    def _one_entity(self) -> Self:
        if bool(self.queue) == bool(self.topic) or bool(self.topic) != bool(self.subscription):
            raise ValueError("give either queue, or topic and subscription.")
        return self

    @property
    def path(self) -> str:
        """As Service Bus spells it, in lower case since it ignores case."""
        entity = self.queue or f"{self.topic}/subscriptions/{self.subscription}"
        return (entity + "/$deadletterqueue" * self.dead_letter).lower()


_KINDS = {
    "queue": "Search",
    "topic": "Search",
    "subscription": "Search",
    "endpoint": "Endpoint",
    "get": "Poll",
}


def _kind(entry: Any) -> str:
    if not isinstance(entry, dict):
        return type(entry).__name__ if isinstance(entry, Model) else "Files"
    # A misspelt key must still lead to the model that can suggest the right one.
    keys = [key for key in entry if key in _KINDS] or [
        nearest(key, [*_KINDS, *Files.model_fields]) for key in entry
    ]
    return next((_KINDS[key] for key in keys if key in _KINDS), "Files")


Receive = Annotated[
    Annotated[Files, Tag("Files")]
    | Annotated[Search, Tag("Search")]
    | Annotated[Endpoint, Tag("Endpoint")]
    | Annotated[Poll, Tag("Poll")],
    Discriminator(_kind),
]
