name: audit
description: Look for security holes, bugs and untested risks, changing nothing
args:
  path:
    type: string
    default: .
    help: the part of the project to audit
prompt: |
  Audit {path} in this project. Read only; change no file.

  Report a finding only after tracing it through the code. For each, give the
  file and line, what triggers it, the harm, and the smallest fix. Rank by harm.
  Say what you did not examine. Finding nothing is a valid result.

  {input}
steps:
  - id: survey
    task: |
      Map {path} for the auditors who follow you: what it does, its entry points,
      where untrusted input arrives, where state is kept, and how it is tested.
      Name files. Do not judge anything yet.
  - id: security
    depends_on: [survey]
    task: |
      Follow untrusted input from each entry point. Look for injection, missing
      authorisation, path traversal, forged requests, unsafe deserialisation and
      exposed secrets. Say where a secret is, but never repeat its value.
  - id: correctness
    depends_on: [survey]
    task: |
      Look for wrong results and lost data: dropped errors, races, partial writes,
      leaked resources, unbounded growth, and mishandled empty or extreme input.
  - id: tests
    depends_on: [survey]
    task: |
      Find the important behaviour that could break with every test still passing,
      and the tests that assert nothing useful. Describe the few tests most worth adding.
  - id: verify
    depends_on: [security, correctness, tests]
    task: |
      Try to disprove each finding you were given by reading the code around it.
      Return those that survive, merged and ranked, then the rejected ones with a line on why.
