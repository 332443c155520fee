"""Why a service said no. Pages, API and command line show the reasons as they are."""


class ServiceError(Exception):
    status = 400

    def __init__(self, *reasons: str) -> None:
        super().__init__(" ".join(reasons))
        self.reasons = reasons


class Invalid(ServiceError):
    """The input is wrong."""


class Denied(ServiceError):
    """The person lacks the role."""

    status = 403


class Refused(ServiceError):
    """The input is fine, but the state of things does not allow it."""

    status = 409
