# The scripted model. The first rule that fits is used. Its "summary" of a note is the note's first paragraph.
words_per_second: 400

starters:
  - {agent: editor, message: Draft the newsletter and check it again in a minute}
  - {agent: editor, message: Summarise the notes}

rules:
  # Workers are known by their goal
  - when: ^Summarise the note (?P<name>.+)
    calls:
      - readNote: {name: "{name}"}
  - after: readNote
    results: '^# (?P<title>[^\n]+)\s+(?P<lead>.+?)(?:\n\n|\s*$)'
    reply: "**{title}.** {lead}"

  # editor
  - agent: editor
    when: newsletter|notes
    calls: [listNotes]
  - agent: editor
    after: listNotes
    each: listNotes
    calls:
      - spawn_worker: {input: "Summarise the note {item}"}
  - agent: editor
    when: newsletter
    after: spawn_worker
    calls:
      - writer: {input: "Draft the newsletter from these summaries:\n\n{results}"}
  - agent: editor
    after: spawn_worker
    reply: "{results}"
  - agent: editor
    after: writer
    calls:
      - fact-checker: {input: "Check this draft:\n\n{writer}"}
  - agent: editor
    when: again in (?:a minute|1 minute)
    after: fact-checker
    calls:
      - timeFromNow: {minutes: 1}
  - agent: editor
    when: again in (?P<minutes>\d+) minutes
    after: fact-checker
    calls:
      - timeFromNow: {minutes: "{minutes:number}"}
  - agent: editor
    after: timeFromNow
    calls:
      - delegate_task:
          target_agent: fact-checker
          title: Check the figures again
          instruction: "Check this draft:\n\n{writer}"
          run_at: "{timeFromNow}"
  - agent: editor
    after: fact-checker
    reply: "{writer}\n\n---\n\n{fact-checker}"
  - agent: editor
    after: delegate_task
    results: ^(?!\w+:)  # not `Error:` or the like
    reply: "{writer}\n\n---\n\n{fact-checker} I scheduled a second check; its result will appear in this chat."

  # The two specialists
  - agent: writer
    when: :\n\n(?P<summaries>.+)
    reply: "## The Example Gazette\n\n{summaries}"
  - agent: fact-checker
    when: :\n\n(?P<draft>.+)
    calls:
      - checkFigures: {text: "{draft}"}
  - agent: fact-checker
    after: checkFigures
    reply: "These figures are not in the notes:\n\n{checkFigures.unsupported:list}\n\n"
  - agent: fact-checker
    after: checkFigures
    reply: All {checkFigures.checked} figures are in the notes.

  # A call failed, or gave something that no rule above expects
  - results: .
    reply: "I could not finish that. {results}"
