version: "2"

run:
  build-tags: [kafka]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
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
    # Imports point one way: from cmd and input, through the workers and the engine, down to cdc.
    depguard:
      rules:
        cdc:
          list-mode: strict
          files: ["**/internal/cdc/*.go", "!$test"]
          allow: [$gostd, go.mongodb.org/mongo-driver/v2/bson, go.mongodb.org/mongo-driver/v2/x/bsonx]
        checkpoint:
          list-mode: strict
          files: ["**/checkpoint/*.go", "!$test"]
          allow: [$gostd, github.com/cespare/xxhash/v2, github.com/mongocdc/mongocdc/internal/cdc]
        engine:
          list-mode: strict
          files: ["**/internal/engine/*.go", "**/internal/ordering/*.go", "**/internal/slicing/*.go", "!$test"]
          allow:
            [cmp, errors, fmt, maps, math, slices, sort, strconv, strings, time, github.com/cespare/xxhash/v2,
             github.com/mongocdc/mongocdc/checkpoint, github.com/mongocdc/mongocdc/internal/cdc, github.com/mongocdc/mongocdc/internal/ordering]
        workers:
          list-mode: lax
          files: ["**/internal/{changestream,knownkeys,mongodb,render}/**", "**/snapshot/*.go", "**/schema/*.go", "!$test"]
          deny:
            - {pkg: github.com/mongocdc/mongocdc/internal/engine, desc: a worker takes plain values}
            - {pkg: github.com/mongocdc/mongocdc/checkpoint, desc: a worker takes plain values}
        keyset:
          list-mode: lax
          files: ["**/internal/keyset/*.go", "!$test"]
          deny:
            - {pkg: github.com/mongocdc/mongocdc/internal/mongodb, desc: the simulation runs this package against a model}
            - {pkg: github.com/redpanda-data/benthos, desc: the simulation runs this package against a model}
        config:
          list-mode: lax
          files: [$all, "!**/input/*.go", "!**/cmd/**", "!**/commands/*.go", "!**/internal/status/*.go", "!$test"]
          deny:
            - {pkg: github.com/mongocdc/mongocdc/config, desc: only input and the commands see the whole configuration}
        product:
          list-mode: lax
          files: [$all, "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/mongocdc/mongocdc/integration, desc: test helpers are for tests}
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTimer|NewTicker)$', msg: the engine is told the time}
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
    rules:
      - {linters: [forbidigo], path-except: ^(internal/(engine|ordering|cdc)|checkpoint)/}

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
