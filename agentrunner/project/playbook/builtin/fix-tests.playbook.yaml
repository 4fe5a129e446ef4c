name: fix-tests
description: Find out why tests fail, fix the causes, and run them again
args:
  command:
    type: string
    default: the test command that the project documents
    help: how to run the tests
prompt: |
  Get this project's tests passing. To run them, use: {command}

  Fix causes. Never skip, delete or loosen a test to make it pass; change one only
  when it is itself wrong, and say why. Leave unrelated code alone, and do not commit.

  {input}
# One step at a time, since they all share a working directory.
steps:
  - id: diagnose
    task: |
      Run the tests and change nothing. Group the failures by root cause, with the evidence
      for each. Set apart those that come from the environment or come and go.
  - id: fix
    depends_on: [diagnose]
    inherit_context: true
    task: |
      Fix each root cause with the smallest sound change, running the affected tests
      as you go. If nothing failed, change nothing.
  - id: verify
    depends_on: [fix]
    task: |
      Run all the tests again and read the diff, changing nothing. Report the exact result,
      what still fails, and any edit that hides a failure instead of fixing it.
