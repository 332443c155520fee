"""The errors for a cluster or file that cannot be read. Their messages never contain a credential."""


class ClusterError(Exception):
    # The HTTP status, or 0 where no answer came.
    status = 0
    # Whether the failure is temporary, so that the same call may work later. After such a failure, a write
    # may or may not have happened.
    passing = False
    # Seconds that the server asked us to wait.
    retry_after = 0.0
    # From the details of a Kubernetes Status: the object that it is about, and the fields at fault.
    object_name = ""
    fields: tuple[str, ...] = ()


class Unreachable(ClusterError):
    """No connection, a time-out, or a reply that was cut short."""

    passing = True


class TimedOut(Unreachable):
    pass


class BadReply(ClusterError):
    """An answer that cannot be decoded."""


class NotKubernetes(BadReply):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} does not answer as a Kubernetes API server does.")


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


class BadFile(ValueError):
    """A file is incomplete, is not what was expected, or is over a limit."""


class NoObjects(BadFile):
    """A file is complete, but contains something other than Kubernetes objects."""


class OverLimit(BadFile):
    pass


def ends_the_read(error: ClusterError) -> bool:
    """Return whether the error would affect every other kind too, so that the whole read must stop."""
    return isinstance(error, BadCertificate | BadCredentials) or error.status == 401
