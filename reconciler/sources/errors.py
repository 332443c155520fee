"""Why a call to a cluster failed. Messages name the cause and never hold a credential."""


class ClusterError(Exception):
    # The HTTP status, or 0 where no answer came.
    status = 0
    # Whether the same call may work later. After such a failure, a write may or may not have happened.
    passing = False


class Unreachable(ClusterError):
    """No connection, a time-out, or a reply that was cut short."""

    passing = True


class BadCertificate(ClusterError):
    pass


class BadCredentials(ClusterError):
    """The kubeconfig cannot be used, or its `exec` plugin failed."""


class Rejected(ClusterError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.passing = status == 429 or status >= 500
