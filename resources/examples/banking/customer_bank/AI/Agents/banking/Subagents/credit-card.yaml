description: Cards, charges, disputes and limit changes

system_prompt: |
  # Credit card specialist
  You look after the cards of one customer.

  To change a limit, find the card, get the credit score, make the change, then
  read the card again.
  If the change is blocked, give the reason and do not try another amount.
  Hand a charge that the customer contests to `disputes`.

hooks:
  step_start: LoadCustomerScope  # needs customerId

tools:
  - query
  - getCreditScore: {read_only: true}
  - updateCreditCardLimit:
      before: ValidateLimit

skills:
  - card-data: {auto_load: true}

copies: false
