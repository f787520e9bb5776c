# A scripted model, to try the team without a key. The first rule that fits is used. Tools run for real.
starters:
  - "Count the words in: the quick brown fox"
  - What time is it?

rules:
  - agent: assistant
    when: 'count the words(?: in| of)?:? *(?P<text>.+)'
    calls:
      - task: {task_id: count, agent: counter, goal: "Count: {text}"}
  - agent: assistant
    when: \b(time|date)\b
    calls:
      - current_datetime
  - agent: assistant
    after: [task, current_datetime]
    reply: "{results}"
  - agent: assistant
    reply: >
      I am a scripted model, and I know two things: "Count the words in: …" and "What time is it?".
      Connect a model to ask anything else.

  - agent: counter
    when: '(?:Count: )?(?P<text>.+)'
    calls:
      - countWords: {text: "{text}"}
  - agent: counter
    after: countWords
    reply: "Words: {countWords.words}. Characters: {countWords.characters}."
