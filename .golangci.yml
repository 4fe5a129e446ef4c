version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, rowserrcheck, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        web:
          files: ["**/handlers/**", "**/views/**", "**/store/**", "!$test"]
          deny:
            - {pkg: operator/agentrunner, desc: the web side and the runner meet only in Postgres}
        runner:
          files: ["**/agentrunner/**", "**/store/**", "!$test"]
          deny:
            - {pkg: operator/handlers, desc: the web side and the runner meet only in Postgres}
            - {pkg: operator/views, desc: the web side and the runner meet only in Postgres}
        drivers:
          files: ["**/agentrunner/claude/**", "**/agentrunner/codex/**", "**/agentrunner/acp/**", "**/agentrunner/shell/**"]
          deny:
            - {pkg: operator/store, desc: a driver knows only its Host}
        leaves:
          files: ["**/agentrunner/agent/*.go", "**/store/plan/**", "!$test"]
          deny:
            - {pkg: operator/, desc: this package imports nothing of ours}

formatters:
  enable: [gofmt]
