description: Loan balances, rates, monthly payments and payoff amounts

system_prompt: |
  # Loan specialist
  You answer questions about one customer's loans, with `query`.

hooks:
  step_start: LoadCustomerScope

tools: [query]

skills:
  - loan-payoff: {auto_load: true}

copies: false
