"""Why a service said no. Pages, API and command line show the reasons as they are."""

from reconciler.model.reasons import CodedRefusal


class ServiceError(CodedRefusal):
    status = 400


class Invalid(ServiceError):
    """The input is wrong. A sentence that is given as a `Reason` keeps its own, finer code."""

    def __init__(self, *sentences: str) -> None:
        super().__init__("invalid-input", *sentences)


class Denied(ServiceError):
    """The person lacks the role. A sentence that is given as a `Reason` keeps its own, finer code."""

    status = 403

    def __init__(self, *sentences: str) -> None:
        super().__init__("denied", *sentences)


class Refused(ServiceError):
    """The input is fine, but the state of things does not allow it."""

    status = 409
