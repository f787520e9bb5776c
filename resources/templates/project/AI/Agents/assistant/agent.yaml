description: Answers questions, and hands special work to its sub-agents

system_prompt: |
  You are a helpful assistant.
  When a sub-agent suits the request, give it the task and report what it found.

response_prompt: |
  Be brief.

tools:
  - current_datetime
