description: The draft is checked at once, and a second check is set for the time that was asked.
message: Draft the newsletter and check it again in a minute
real: [listNotes, readNote, checkFigures]
mocks:
  - timeFromNow: {with: {minutes: 1}, returns: "2030-01-31T09:01:00+00:00"}
expect:
  went_to:
    - writer
    - fact-checker: {route: fact-checker}
    - fact-checker: {route: delegate_task}  # a test never starts it
  called:
    - checkFigures: {by: fact-checker}
    - delegate_task: {with: {run_at: "2030-01-31T09:01:00+00:00"}}
