# Copy to .github/workflows/release.yml, and the release script to deploy/release.
# The runner needs atoll on its PATH, and a route to global. Each secret is a client file from "atoll user add --ci".
name: release
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - name: Plan, and say so on the pull request
        env:
          CLIENT_FILE: ${{ secrets.ATOLL_VIEWER }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.number }}
        run: |
          export ATOLL_CONFIG="$RUNNER_TEMP/atoll.yaml"
          (umask 077 && printenv CLIENT_FILE >"$ATOLL_CONFIG")
          deploy/release plan production >plan.md || code=$?
          if [ -s plan.md ]; then gh pr comment "$PULL_REQUEST" --body-file plan.md; fi
          exit "${code:-0}"

  release:
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: production
    concurrency: release
    steps:
      - uses: actions/checkout@v5
      - name: Release to testing, and then to production
        env:
          CLIENT_FILE: ${{ secrets.ATOLL_DEVELOPER }}
        run: |
          export ATOLL_CONFIG="$RUNNER_TEMP/atoll.yaml"
          (umask 077 && printenv CLIENT_FILE >"$ATOLL_CONFIG")
          deploy/release apply testing
          deploy/release apply production
