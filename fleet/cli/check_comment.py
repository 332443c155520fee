"""Posts or updates one comment on the pull request that a GitHub Actions or GitLab CI job runs for."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import requests

from fleet.cli.terminal import note

# An invisible marker, by which a later run finds the comment to update.
MARK = "<!-- fleetkeeper check -->\n"
_PAGE_SIZE = 100
_MOST_PAGES = 30
_TIMEOUT = 30


class _Thread(NamedTuple):
    comments: str
    # To edit a comment, use this HTTP method on this address followed by the comment's id.
    edit_method: str
    edit_address: str
    token: str


def _thread() -> _Thread:
    """Return the pull request's comment thread. Raise KeyError with the name of any missing variable."""
    env = os.environ
    if "GITLAB_CI" in env:
        project = f"{env['CI_API_V4_URL']}/projects/{env['CI_MERGE_REQUEST_PROJECT_ID']}"
        notes = f"{project}/merge_requests/{env['CI_MERGE_REQUEST_IID']}/notes"
        return _Thread(notes, "PUT", notes, env["GITLAB_TOKEN"])
    issues = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/issues"
    number = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]["number"]
    return _Thread(f"{issues}/{number}/comments", "PATCH", f"{issues}/comments", env["GITHUB_TOKEN"])


def post_comment(markdown: str) -> None:
    """Post or update the comment, and only print a note if that fails.

    A job for a fork may not be allowed to comment, and the check's verdict must still count.
    """
    try:
        thread = _thread()
        with requests.Session() as session:
            session.headers["Authorization"] = f"Bearer {thread.token}"
            earlier = _earlier(session, thread)
            method, address = (
                (thread.edit_method, f"{thread.edit_address}/{earlier}")
                if earlier
                else ("POST", thread.comments)
            )
            session.request(
                method, address, json={"body": MARK + markdown}, timeout=_TIMEOUT
            ).raise_for_status()
    except KeyError as error:
        note(f"No comment was written: this job has no {error.args[0]}.")
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else "an error"
        note(f"No comment was written: the site answered {status}. Check the token's permissions.")
    except (OSError, ValueError):
        note("No comment was written: the site did not answer as expected.")


def _earlier(session: requests.Session, thread: _Thread) -> int | None:
    for page in range(1, _MOST_PAGES + 1):
        reply = session.get(thread.comments, params={"per_page": _PAGE_SIZE, "page": page}, timeout=_TIMEOUT)
        reply.raise_for_status()
        comments = reply.json()
        for comment in comments:
            if comment["body"].startswith(MARK.strip()):
                return int(comment["id"])
        if len(comments) < _PAGE_SIZE:
            break
    return None
