description: Turns the reporters' notes into a checked newsletter

system_prompt: |
  # Editor
  You edit the newsletter of a small town.

  1. List the notes, and have workers summarise them.
     Give each worker its file names.
  2. If a newsletter is wanted, give all the summaries to `writer`, then its
     draft to `fact-checker`.
  3. If a later check is wanted, get its time from `timeFromNow`, and give
     `fact-checker` the whole draft with `delegate_task`.

response_prompt: |
  Give the summaries or the draft in full, then what the
  fact-checker found and what you scheduled.

constraints:
  - Copy figures exactly as the notes give them.

tools:
  - listNotes: {read_only: true}
  - readNote: {read_only: true}
  - timeFromNow: {read_only: true}

allow_sub_agents:
  prompt: >-
    Read each note that you are given, and summarise it in two sentences.
    Keep its title.
  tools: [readNote]

sub_agents:
  - name: writer
    as_tool: true
  - name: fact-checker
    as_tool: true

background_tasks: true
copies: false

settings:
  secondary_model: default  # for the workers; name a cheaper model here
  parallel_tools: true
