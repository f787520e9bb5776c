description: A high limit waits for approval, and one above what the credit score allows is blocked.
inputs: {customerId: "1001"}
mocks:
  - getCreditScore: {returns: 742}
turns:
  - message: Raise my limit to 14,500
    answers:
      - {decision: deny, reason: Not today.}
    expect:
      called:
        - updateCreditCardLimit: {status: denied}
  - message: Raise my limit to 50,000
    expect:
      contains: 15,000
      called:
        - updateCreditCardLimit: {status: blocked}
expect:
  never_called: updateCreditCardLimit
