from tests.fleet.web.accounts.signing_in import provider  # noqa: F401
