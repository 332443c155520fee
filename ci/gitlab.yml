# Include this file, and set FLEETKEEPER_PACKAGE, FLEETKEEPER_SERVER, FLEETKEEPER_TOKEN and GITLAB_TOKEN.
# docs/check.md says what each is.
data-check:
  image: python:3.12-alpine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apk add --no-cache git helm kustomize
    - pip install --quiet "$FLEETKEEPER_PACKAGE"
  script:
    - fleetkeeper check --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --cluster "${FLEETKEEPER_CLUSTER:-}" --pull-charts --comment
