description: A question from depth 2 reaches the customer, and the answer picks the charge.
inputs: {customerId: "1002"}
message: I want to dispute a charge
answers: [C-201]
mocks:
  - openDispute: {returns: {dispute: D-201, merchant: Test Garage, amount: 1045.0}}
expect:
  contains: D-201
  went_to:
    - credit-card: {route: delegate}
    - disputes: {from: credit-card}
  called:
    - openDispute: {with: {charge: C-201}, times: 1}
