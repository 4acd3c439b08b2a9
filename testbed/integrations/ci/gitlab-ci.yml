# Copy to .gitlab-ci.yml, and the release script to deploy/release.
# The runner needs git and atoll on its PATH, and a route to global. ATOLL_VIEWER and the protected
# ATOLL_DEVELOPER are variables of type File, each a client file from "atoll user add --ci".
stages: [plan, testing, production]

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - ATOLL_CONFIG="$ATOLL_VIEWER" deploy/release plan production >plan.md
  artifacts:
    when: always
    expose_as: Atoll plan
    paths: [plan.md]

.release:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - ATOLL_CONFIG="$ATOLL_DEVELOPER" deploy/release apply "$CI_ENVIRONMENT_NAME"

testing:
  extends: .release
  stage: testing
  environment: testing
  resource_group: testing

production:
  extends: .release
  stage: production
  environment: production
  resource_group: production
