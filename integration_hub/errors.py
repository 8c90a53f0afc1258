"""Every failure is one of three types, and the type says what happens next.

HubError
├── TransientError           retried with back-off; an outage spends no attempts
│   ├── ConflictError        the document changed after it was read
│   └── UnknownOutcomeError  a write may have landed; look before repeating it
├── DataError                this document is parked with its reason
│   └── InvalidValueError    a value does not fit its column or property
└── SetupError               the run stops and names the connection or definition
    └── NotAllowedError      a person's request is turned down, and nothing has changed
"""


class HubError(Exception):
    """An expected failure. Its message is written for the user and holds no secret."""


class TransientError(HubError):
    """The other side is down, busy or slow, and the same call may succeed later."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnknownOutcomeError(TransientError):
    """A write was sent and no answer came."""


class ConflictError(TransientError):
    """The document changed in the ERP after it was read. Nothing was written; read it again."""


class DataError(HubError):
    """A payload or value is wrong, and repeating the call cannot help."""


class InvalidValueError(DataError):
    """A value does not fit its column or property."""

    def __init__(self, message: str, problem: str) -> None:
        super().__init__(message)
        self.problem = problem  # The value and the rule that it breaks, without the ERP's names.

    def __reduce__(self) -> tuple[type[InvalidValueError], tuple[str, str]]:
        return type(self), (str(self), self.problem)


class SetupError(HubError):
    """A definition, a credential or the other side's set-up needs a person."""


class NotAllowedError(SetupError):
    """It says nothing of the route's health."""
