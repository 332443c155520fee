name: Data check
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/fleetkeeper@main
        with:
          server: ${{ vars.FLEETKEEPER_SERVER }}
          token: ${{ secrets.FLEETKEEPER_TOKEN }}
          cluster: prod
