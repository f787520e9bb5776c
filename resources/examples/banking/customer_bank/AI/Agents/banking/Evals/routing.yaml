description: Each subject goes to the agent that covers it, and none of them changes anything.
inputs: {customerId: "1001"}
turns:
  - message: How much is in my accounts?
    expect:
      went_to:
        - dda: {route: task}
  - message: Any news on my support ticket?
    expect:
      went_to: support
  - message: What is the late payment fee?
    expect:
      called: search_references
      matches: '\$\d+'
expect:
  never_went_to: [payroll, credit-card]
