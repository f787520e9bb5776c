description: Everyday questions reach the right agent. Each row of questions.csv is one chat.
dataset: questions.csv
message: "{question}"
inputs: {customerId: "{customer}"}
expect:
  went_to: "{team}"
  contains: "{mentions}"
  never_called: [updateCreditCardLimit, openDispute]
pass_rate: 0.9
