"""How a route receives over HTTP: the partner calls an endpoint, or the hub polls the partner."""

import re
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from integration_hub.config.base import Model
from integration_hub.config.mapping.paths import resolve
from integration_hub.config.spellings import typed_as


def _endpoint_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name := text.strip("/")):
        raise ValueError("an endpoint is one part of an address. Use letters, digits, _ and -.")
    return name


def _under_url(path: str) -> str:
    if re.match(r"\w+://", path) or "#" in path:
        raise ValueError("expected a path under the connection's url, such as /orders?status=any.")
    return path


@cache
def keys_of(path: str) -> tuple[str, ...]:
    """The keys that lead from the top of a JSON value to `path`."""
    steps = resolve(path, (), xml=False).steps[1:]
    if any(step.predicates for step in steps):
        raise ValueError("this path takes only keys, such as /data/orders.")
    return tuple(step.name for step in steps)


def _only_keys(path: str) -> str:
    keys_of(path)
    return path


JsonPath = Annotated[str, AfterValidator(_only_keys)]


class Endpoint(Model):
    # The last part of the address that the partner calls.
    endpoint: Annotated[str, AfterValidator(_endpoint_name)]
    processing: Literal["immediate", "background"] = "background"  # Whether the call waits for the outcome.
    # Seconds for which an immediate call waits for its outcome. Many callers give up after 30.
    wait: float = Field(default=25, gt=0, le=600)
    company: str | None = None  # The company of these messages.


class Paging(Model):
    """Where the next page is. There is no default, since a wrong guess would lose items."""

    link_header: bool = False  # The Link header has the next address.
    link: JsonPath | None = Field(default=None, alias="from")  # Where an answer holds the next address.
    # The query parameter that takes the page's number.
    parameter: str | None = Field(default=None, min_length=1)
    first: int = Field(default=1, ge=0)  # The number of the first page.

    @model_validator(mode="before")
    @classmethod
    @typed_as(lambda read: [{"enum": ["link_header", "none"]}, read])
    def _short(cls, data: Any) -> Any:
        if data in ("link_header", "none"):
            return {"link_header": data == "link_header"}
        if isinstance(data, str) or data == {}:
            raise ValueError("write link_header, {from: /next}, {parameter: page} or none.")
        return data

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.link_header + (self.link is not None) + (self.parameter is not None) > 1:
            raise ValueError("pages are found in one way. Keep one of link_header, from and parameter.")
        if "first" in self.model_fields_set and self.parameter is None:
            raise ValueError("first is the number of the first page, so it needs parameter.")
        return self


class Since(Model):
    # The query parameter that takes the time from which changes are wanted.
    parameter: str = Field(min_length=1)
    field: JsonPath = Field(alias="from")  # An item's time of last change.
    format: Literal["iso", "unix"] = "iso"  # How that time is spelt.
    # Seconds that are read again, for changes that became visible after later ones.
    overlap: float = Field(default=600, ge=1, le=366 * 86_400)
    # Seconds between reads that go back this much further, for changes later than overlap. 0 turns them off.
    recheck: float = Field(default=86_400, ge=0, le=366 * 86_400)
    start: AwareDatetime | None = None  # Without it, the first poll takes everything.


class Poll(Model):
    # A path under the connection's url that answers with JSON.
    get: Annotated[str, AfterValidator(_under_url)]
    items: JsonPath = "/"  # Where the list is in the answer.
    id: JsonPath = "id"  # What tells items apart.
    next: Paging  # Where the next page is.
    since: Since | None = None  # Asks only for changes.
    every: float = Field(default=60, gt=0, le=366 * 86_400)  # Seconds between the sensor's looks.
    company: str | None = None  # The company of these messages.

    @model_validator(mode="after")
    def _parameters_are_ours(self) -> Self:
        typed = {pair.partition("=")[0] for pair in self.get.partition("?")[2].split("&")}
        for name in (self.next.parameter, self.since and self.since.parameter):
            if name in typed:
                raise ValueError(f"the hub sets the parameter {name}. Remove it from get.")
        return self
