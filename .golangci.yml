version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        plan-does-no-io:
          files: ["**/internal/pools/plan/*.go"]
          deny:
            - {pkg: net/http, desc: planning does no I/O}
            - {pkg: os, desc: planning does no I/O}
            - {pkg: time, desc: the same input gives the same plan}
        sdks-stay-in-adapters:
          files: ["!**/internal/adapters/**", "!**/internal/emulator/**", "!$test"]
          deny:
            - {pkg: github.com/tencentcloud, desc: only its adapter knows a cloud's SDK}
            - {pkg: github.com/alibabacloud-go, desc: only its adapter knows a cloud's SDK}
            - {pkg: github.com/oracle, desc: only its adapter knows a cloud's SDK}
            - {pkg: cloud.google.com/go/container, desc: only its adapter knows a cloud's SDK}
        small-and-quick-to-build:
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: it links every API group; use a REST client}
            - {pkg: k8s.io/kubectl, desc: it links kustomize and every API group}
            - {pkg: github.com/goccy/go-yaml, desc: use go.yaml.in/yaml/v3}
            - {pkg: sigs.k8s.io/yaml, desc: use go.yaml.in/yaml/v3}
        emulators-stand-alone:
          files: ["**/internal/emulator/**"]
          deny:
            - {pkg: github.com/nodepoold/nodepoold/internal/adapters, desc: an emulator shares no wire struct with an adapter}
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
