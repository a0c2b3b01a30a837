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
    # Imports point one way: cmd, report, prepare, check, the stages, the readers.
    depguard:
      rules:
        only-cmd-knows-the-command-line:
          files: ["!$test", "**/prepare/**", "**/registry/**", "**/digest/**", "**/skipped/**", "**/internal/**", "!**/internal/testkit/**"]
          deny:
            - pkg: github.com/gym-prepare/gym/cmd
            - pkg: github.com/gym-prepare/gym/internal/report
            - pkg: github.com/spf13
            - pkg: github.com/schollz/progressbar
        nothing-below-knows-the-pipeline:
          files: ["!$test", "**/registry/**", "**/digest/**", "**/skipped/**", "**/internal/**", "!**/internal/report/**", "!**/internal/testkit/**"]
          deny:
            - pkg: github.com/gym-prepare/gym/prepare
        stages-do-not-know-their-order:
          files: ["!$test", "**/internal/{audit,build,compose,images,plan,prompt}/**"]
          deny:
            - pkg: github.com/gym-prepare/gym/internal/check
            - pkg: github.com/gym-prepare/gym/internal/fix
        readers-know-no-stage:
          files: ["!$test", "**/registry/**", "**/digest/**", "**/skipped/**", "**/internal/{config,doc,dockerfile,environ,finding,folder,glob,masked,mcp,record,source,task}/**"]
          deny:
            - pkg: github.com/gym-prepare/gym/internal/audit
            - pkg: github.com/gym-prepare/gym/internal/build
            - pkg: github.com/gym-prepare/gym/internal/check
            - pkg: github.com/gym-prepare/gym/internal/compose
            - pkg: github.com/gym-prepare/gym/internal/images
            - pkg: github.com/gym-prepare/gym/internal/plan
        the-product-holds-no-test-code:
          files: ["!$test", "!**/internal/{demo,testkit}/**", "!**/internal/sandbox/sandboxtest/**"]
          deny:
            - pkg: github.com/gym-prepare/gym/internal/test
            - pkg: github.com/compose-spec/compose-go/v2/loader
              desc: it is the tests' oracle, and reads files outside the task
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (^main\.go|^internal/demo/|_test\.go$)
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
