"""The exception hierarchy. Each exception class declares its HTTP status."""


class RigatinoError(Exception):
    """Base class. The message states the cause and how to correct it."""

    status = 500


class SetupError(RigatinoError):
    """The installation, a setting, or a model or checkpoint file is unusable."""


class MalformedError(RigatinoError):
    """The request or one of its files is corrupt."""

    status = 400


class UnauthorizedError(RigatinoError):
    """The API key is missing or invalid."""

    status = 401


class ForbiddenOriginError(RigatinoError):
    """A browser sent the request from an origin that the service does not allow."""

    status = 403


class NotFoundError(RigatinoError):
    """The requested resource does not exist, or has expired."""

    status = 404


class RequestTimeoutError(RigatinoError):
    """The client stopped sending its request."""

    status = 408


class ConflictError(RigatinoError):
    """The job's state does not allow the operation."""

    status = 409


class TooLargeError(RigatinoError):
    """An input exceeds a size limit."""

    status = 413


class UnsupportedPictureError(RigatinoError):
    """The file is not an image, or its format cannot be processed without data loss."""

    status = 415


class InvalidInputError(RigatinoError):
    """An option or the mask is invalid."""

    status = 422


class OverloadedError(RigatinoError):
    """The service has no capacity for the request."""

    status = 429


class CanceledError(RigatinoError):
    """The caller canceled the request, or disconnected."""

    status = 499


class UnavailableError(RigatinoError):
    """The service or its models are unreachable."""

    status = 503


class DeadlineError(RigatinoError):
    """The request exceeded its timeout."""

    status = 504


ERRORS_BY_STATUS = {error.status: error for error in RigatinoError.__subclasses__() if error is not SetupError}


def create_error(status: int, detail: str) -> RigatinoError:
    """Returns the exception that corresponds to an HTTP status."""
    return ERRORS_BY_STATUS.get(status, RigatinoError)(detail)
