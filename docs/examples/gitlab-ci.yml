# Add to .gitlab-ci.yml.
# Variables: EVALFARM_URL, EVALFARM_SOURCE (a wheel's address, or git+https://... at a fixed commit),
# EVALFARM_RUN_TOKEN (masked) and EVALFARM_PROMOTE_TOKEN (masked and protected; protect the tags v* too).
# A merge request asks whether the instructions are no worse, and a release whether they are better.
.evalfarm:
  image: python:3.13
  before_script:
    - pip install "$EVALFARM_SOURCE"
  retry:
    max: 2
    when: runner_system_failure
  artifacts:
    when: always
    paths: [evalfarm.md]
    reports:
      junit: evalfarm.xml

compare:
  extends: .evalfarm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [instructions.md]
  script:
    - export EVALFARM_TOKEN="$EVALFARM_RUN_TOKEN"
    - >-
      evalfarm compare --cases tutor --candidate instructions.md --goal no-worse
      --label "commit=$CI_COMMIT_SHA" --label "branch=$CI_COMMIT_REF_NAME" --label "pr=$CI_MERGE_REQUEST_IID"
      --key "gitlab-$CI_PIPELINE_ID" --junit evalfarm.xml --markdown evalfarm.md

promote:
  extends: .evalfarm
  resource_group: evalfarm-promote
  rules:
    - if: $CI_COMMIT_TAG =~ /^v/
  script:
    - export EVALFARM_TOKEN="$EVALFARM_PROMOTE_TOKEN"
    - >-
      evalfarm promote --cases tutor --candidate instructions.md
      --label "commit=$CI_COMMIT_SHA" --label "branch=$CI_COMMIT_REF_NAME"
      --key "gitlab-$CI_PIPELINE_ID" --junit evalfarm.xml --markdown evalfarm.md

# Give it a daily pipeline schedule. It fails if the bench is worse than the earlier ones beyond noise.
nightly:
  extends: .evalfarm
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  artifacts:
    paths: [trend.svg]
  script:
    - export EVALFARM_TOKEN="$EVALFARM_RUN_TOKEN"
    - >-
      evalfarm teaching-bench --cases tutor --label schedule=nightly
      --key "gitlab-$CI_PIPELINE_ID" --junit evalfarm.xml
    - evalfarm trend --cases tutor --fail-on-drift --limit 60 --plot trend.svg
