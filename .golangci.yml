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
          files: ["**/agentrunner/driver/**", "!**/drivertest/**", "!$test"]
          list-mode: lax
          allow: [operator/store/transcript, operator/store/rule, operator/agentrunner/project/locate]
          deny:
            - {pkg: operator/store, desc: a driver knows only its Host and the transcript's words}
            - {pkg: operator/agentrunner/proc, desc: a driver knows only its Host and the transcript's words}
        leaves:
          files: ["**/agentrunner/driver/*.go", "**/agentrunner/gate/**", "**/store/plan/**", "**/store/rule/**", "**/store/transcript/**", "!$test"]
          list-mode: lax
          allow: [operator/store/transcript, operator/store/rule, operator/agentrunner/project/locate]
          deny:
            - {pkg: operator/, desc: this package imports nothing of ours but the transcript's words}
        pool:
          files: ["**/agentrunner/*/**", "**/cli/*/**", "!$test"]
          deny:
            - {pkg: operator/agentrunner$, desc: only a command starts the pool}
            - {pkg: operator/cli$, desc: nothing depends on the commands}
        sql:
          files: ["**/agentrunner/**", "**/cli/**", "**/handlers/**", "**/views/**", "**/store/plan/**", "**/store/rule/**", "**/store/transcript/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: SQL belongs to the store}
            - {pkg: github.com/jmoiron/sqlx, desc: SQL belongs to the store}
            - {pkg: github.com/lib/pq, desc: SQL belongs to the store}
            - {pkg: github.com/jackc/pgx, desc: SQL belongs to the store}

formatters:
  enable: [gofmt]
