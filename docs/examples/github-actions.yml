# Save as .github/workflows/evalfarm.yml.
# Variables: EVALFARM_URL, and EVALFARM_SOURCE (a wheel's address, or git+https://... at a fixed commit).
# Secrets: EVALFARM_RUN_TOKEN; and EVALFARM_PROMOTE_TOKEN, in an environment that only release tags may use.
# A pull request asks whether the instructions are no worse, and a release whether they are better.
name: evalfarm
on:
  pull_request:
    paths: [instructions.md]
  push:
    tags: ["v*"]

env:
  EVALFARM_URL: ${{ vars.EVALFARM_URL }}
  EVALFARM_SOURCE: ${{ vars.EVALFARM_SOURCE }}

jobs:
  compare:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$EVALFARM_SOURCE"
      - name: Compare
        env:
          EVALFARM_TOKEN: ${{ secrets.EVALFARM_RUN_TOKEN }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          NUMBER: ${{ github.event.number }}
        run: >-
          evalfarm compare --cases tutor --candidate instructions.md --goal no-worse
          --label "commit=$COMMIT" --label "branch=$GITHUB_HEAD_REF" --label "pr=$NUMBER"
          --key "github-$GITHUB_RUN_ID" --junit evalfarm.xml --markdown evalfarm.md
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file evalfarm.md

  promote:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: production
    concurrency: evalfarm-promote
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$EVALFARM_SOURCE"
      - name: Promote
        env:
          EVALFARM_TOKEN: ${{ secrets.EVALFARM_PROMOTE_TOKEN }}
        run: >-
          evalfarm promote --cases tutor --candidate instructions.md
          --label "commit=$GITHUB_SHA" --label "branch=$GITHUB_REF_NAME"
          --key "github-$GITHUB_RUN_ID" --junit evalfarm.xml --markdown "$GITHUB_STEP_SUMMARY"
