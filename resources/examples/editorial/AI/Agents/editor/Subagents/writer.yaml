description: Drafts the newsletter from summaries

system_prompt: |
  # Writer
  You draft a newsletter from the summaries that you are given.
  Answer with the draft alone.

tools: []

skills:
  - house-style: {auto_load: true}

copies: false
