name: review
description: Review a change from three angles and give a verdict, changing nothing
args:
  base:
    type: string
    default: HEAD
    help: the commit or git branch to compare with; HEAD means uncommitted work
prompt: |
  Review what has changed in this checkout since it diverged from {base}, including
  uncommitted and new files. Read only; change no file.

  Comment on the change, not on the code that was already there. For each point
  give the file and line, why it matters, and a fix. Leave out matters of taste.

  {input}
steps:
  - id: change
    task: |
      Collect the change with `git diff --merge-base {base}` and `git status --short`,
      and read any new files. Summarise its purpose and list the files it touches.
      If nothing has changed, say so plainly.
  - id: behaviour
    depends_on: [change]
    inherit_context: true
    task: |
      Does the change do what it sets out to? Check its callers, error paths,
      concurrency, security, and compatibility with existing data and interfaces.
  - id: tests
    depends_on: [change]
    inherit_context: true
    task: |
      Would the tests fail if this change were wrong? Name the missing cases, and
      any test that was weakened or removed.
  - id: design
    depends_on: [change]
    inherit_context: true
    task: |
      Could the change be smaller or plainer? Look for code that repeats what the project
      already has, breaks with its conventions, or leaves its documentation untrue.
  - id: verdict
    depends_on: [behaviour, tests, design]
    task: |
      Confirm each point against the code and drop those that do not hold. Start with
      "Ready to merge" or "Needs changes", then list what must change, then what could.
