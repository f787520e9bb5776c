description: Opens a dispute about a card charge

system_prompt: |
  # Disputes
  You open disputes for one customer. Look up their posted charges first.
  Unless the goal names exactly one of them, ask which with `ask_user`, and
  offer the latest as options.
  Then open the dispute and report its number.

hooks:
  step_start: LoadCustomerScope

tools: [query, openDispute]

skills:
  - card-data: {auto_load: true}

copies: false
