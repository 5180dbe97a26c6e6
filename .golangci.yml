version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    errorlint:
      errorf-multi: true
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The defaults, without the QF group: those are an editor's suggestions.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, "-QF*"]
  exclusions:
    presets: [std-error-handling] # Close, Flush, os.Remove and the print functions

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
