version: "2"

run:
  build-tags: [real, buildx]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocyclo
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocyclo:
      min-complexity: 25
    forbidigo:
      forbid:
        - pattern: ^os\.(Getenv|LookupEnv|Setenv|Environ|Stdout|Stderr|Exit)$
          msg: the environment and the streams are arguments
        - pattern: ^fmt\.Print
          msg: write to the stream that you were given
    # Imports point down the table in docs/architecture.md.
    depguard:
      rules:
        only-cmd-knows-the-command-line:
          files:
            - "!$test"
            - "**/prepare/**"
            - "**/registry/**"
            - "**/digest/**"
            - "**/skipped/**"
            - "**/internal/**"
            - "!**/internal/testing/**"
          deny:
            - pkg: github.com/gym-prepare/gym/cmd
            - pkg: github.com/gym-prepare/gym/internal/report
            - pkg: github.com/spf13
            - pkg: github.com/schollz/progressbar
        nothing-below-knows-the-driver:
          files:
            - "!$test"
            - "**/registry/**"
            - "**/digest/**"
            - "**/skipped/**"
            - "**/internal/**"
            - "!**/internal/testing/**"
            - "!**/internal/report/**"
          deny:
            - pkg: github.com/gym-prepare/gym/prepare
        the-depths-do-not-read-compose-or-config:
          files:
            - "!$test"
            - "**/internal/{lint,inspect,trial}/**"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/compose
            - pkg: github.com/gym-prepare/gym/internal/deployment
            - pkg: github.com/gym-prepare/gym/internal/image/build
        a-trial-knows-no-provider:
          files:
            - "!$test"
            - "**/internal/trial/**"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/sandbox/docker
            - pkg: github.com/gym-prepare/gym/internal/sandbox/opensandbox
        planning-knows-no-depth:
          files:
            - "!$test"
            - "**/internal/{changed,compose,dataset,image,plan,prompt,target}/**"
            - "**/internal/deployment/*.go"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/lint
            - pkg: github.com/gym-prepare/gym/internal/inspect
            - pkg: github.com/gym-prepare/gym/internal/trial
        readers-know-no-stage:
          files:
            - "!$test"
            - "**/internal/{dataset,mcp,target}/**"
            - "**/internal/deployment/*.go"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/compose
            - pkg: github.com/gym-prepare/gym/internal/image/build
            - pkg: github.com/gym-prepare/gym/internal/plan
        the-base-knows-nothing-of-tasks:
          files:
            - "!$test"
            - "**/internal/{cache,display,download,environ,episode,fence,finding,git,glob,guard,lazyregexp,mode,parallel,progress,record,shell,sleep,suggest,syntax,wrap}/**"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/compose
            - pkg: github.com/gym-prepare/gym/internal/dataset
            - pkg: github.com/gym-prepare/gym/internal/deployment
            - pkg: github.com/gym-prepare/gym/internal/image
            - pkg: github.com/gym-prepare/gym/internal/lint
            - pkg: github.com/gym-prepare/gym/internal/inspect
            - pkg: github.com/gym-prepare/gym/internal/trial
            - pkg: github.com/gym-prepare/gym/internal/sandbox
        the-product-holds-no-test-code:
          files:
            - "!$test"
            - "!**/internal/testing/**"
            - "!**/test/**"
          deny:
            - pkg: github.com/gym-prepare/gym/internal/testing
            - pkg: github.com/compose-spec/compose-go/v2/loader
              desc: it is the tests' oracle, and reads files outside the task
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (^main\.go|^internal/testing/demo/|_test\.go$)
      # Messages are sentences about named things, such as Gym.
      - linters: [staticcheck]
        text: ST1005

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gym-prepare/gym]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
