version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - predeclared
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      # A switch on a BSON type nearly always picks out a few of the twenty-one.
      ignore-types: bson\.Type$
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      # Clean-up functions run after the test's context has ended.
      context-background: false
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/mongocdc/mongocdc

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
