description: Workers read the notes, and nobody drafts a newsletter that was not asked for.
message: Summarise the notes
real: [listNotes, readNote]  # they only read
expect:
  went_to:
    - worker: {route: spawn_worker}
  called:
    - readNote: {by: worker, times: 4}
  never_went_to: writer
