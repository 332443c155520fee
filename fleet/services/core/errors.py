"""The errors with which a service refuses. The pages, API and command line show their reasons unchanged."""

from reconciler.model.reasons import CodedRefusal


class ServiceError(CodedRefusal):
    status = 400


class Invalid(ServiceError):
    """The input is invalid. A sentence that is given as a `Reason` keeps its own, more specific code."""

    def __init__(self, *sentences: str) -> None:
        super().__init__("invalid-input", *sentences)


class Denied(ServiceError):
    """The person lacks the role. A sentence given as a `Reason` keeps its own, more specific code."""

    status = 403

    def __init__(self, *sentences: str) -> None:
        super().__init__("denied", *sentences)


class Refused(ServiceError):
    """The input is valid, but the current state does not allow the request."""

    status = 409
