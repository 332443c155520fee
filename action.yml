name: Fleetkeeper check
description: Fail a pull request that destroys data or cannot be shown not to, and say why in one comment.
inputs:
  server:
    description: The address of the Fleetkeeper server. Leave it out to use the job's kubeconfig.
    default: ""
  token:
    description: A viewer's token for that server.
    default: ""
  cluster:
    description: The server's cluster, for targets that name none.
    default: ""
  paths:
    description: Charts, overlays and folders, one to a line. Leave it out to use .fleetkeeper.yaml.
    default: ""
runs:
  using: composite
  steps:
    - name: Install Fleetkeeper
      shell: bash
      run: pipx install "$GITHUB_ACTION_PATH"
    - name: Check the change
      shell: bash
      env:
        FLEETKEEPER_SERVER: ${{ inputs.server }}
        FLEETKEEPER_TOKEN: ${{ inputs.token }}
        GITHUB_TOKEN: ${{ github.token }}
        BASE: ${{ github.event.pull_request.base.sha }}
        CLUSTER: ${{ inputs.cluster }}
        PATHS: ${{ inputs.paths }}
      run: |
        mapfile -t targets < <(grep . <<< "$PATHS")
        fleetkeeper check --since "$BASE" --cluster "$CLUSTER" --pull-charts --comment -o markdown \
          -- "${targets[@]}" | tee -a "$GITHUB_STEP_SUMMARY"
