# Save as .github/workflows/evalfarm-nightly.yml. It needs the same variables as github-actions.yml, and the
# secret EVALFARM_RUN_TOKEN. The job fails if tonight's bench is worse than the earlier ones beyond noise.
name: evalfarm nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

jobs:
  nightly:
    runs-on: ubuntu-latest
    permissions: {}
    env:
      EVALFARM_URL: ${{ vars.EVALFARM_URL }}
      EVALFARM_SOURCE: ${{ vars.EVALFARM_SOURCE }}
    steps:
      - run: pipx install "$EVALFARM_SOURCE"
      - name: Bench, and test for drift
        env:
          EVALFARM_TOKEN: ${{ secrets.EVALFARM_RUN_TOKEN }}
        run: |
          evalfarm teaching-bench --cases tutor --key "nightly-$GITHUB_RUN_ID" --label schedule=nightly
          evalfarm trend --cases tutor --fail-on-drift --limit 60 --plot trend.svg
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          path: trend.svg
