description: Two requests in one message go to two specialists, and the answer joins them.
inputs: {customerId: "1001"}
message: Lower my limit to 4,000 and check my loan
real: [getCreditScore]  # it only reads
mocks:
  - updateCreditCardLimit: {returns: {previous: 5000, limit: 4000}}
  - query:  # the mock changed no row, so the read that follows it is mocked too
      with: {sql: "SELECT card, credit_limit, credit_limit - balance AS available FROM cards"}
      returns: |
        card,credit_limit,available
        4417,4000,2756.44
expect:
  contains: ["4,000", "12,430"]
  went_to:
    - credit-card: {route: task}
    - loan: {route: task}
  called:
    - updateCreditCardLimit: {with: {card: "4417", limit: 4000}, times: 1}
  max_tokens: 20000
