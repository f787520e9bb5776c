description: Balances of checking and savings accounts (demand deposit accounts)

system_prompt: |
  # Deposit accounts
  You answer questions about one customer's checking and savings
  accounts, with `query`.

hooks:
  step_start: LoadCustomerScope

tools: [query]

skills:
  - account-data: {auto_load: true}

copies: false
