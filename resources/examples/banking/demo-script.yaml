# The scripted model. The first rule that fits is used, and every figure comes from a real tool result.
words_per_second: 200

starters:
  - &starter
    agent: banking
    message: Raise my limit to 8,000 and check my loan
    inputs: {customerId: "1001"}
  - {<<: *starter, message: Show my latest card charges}
  - {<<: *starter, message: I want to dispute a charge}
  - {<<: *starter, message: Any news on my support ticket?}
  - {<<: *starter, message: How much is in my accounts?}
  - {<<: *starter, message: What is the late payment fee?}

rules:
  # banking decides who does the work
  - agent: banking
    when: '^(?=.*\bloan).*?\b(?:raise|increase|lower|set|change)(?: \w+){0,3} limit to \$?(?P<limit>[\d,]*\d)(?!\w|[.,]\d)'
    calls:
      - task: {task_id: limit, agent: credit-card, goal: "Set the card limit to {limit}"}
      - task: {task_id: payoff, agent: loan, goal: Report the payoff amount of the loan}
  - agent: banking
    when: \bfees?\b
    calls:
      - search_references: {query: "{message}"}
  - agent: banking
    when: \b(lost|stolen)\b
    calls:
      - read_skill: {name: lost-card}
  - agent: banking
    when: ticket|support
    calls:
      - delegate: {agent: support, lu: customer_crm, goal: "{message}"}
  - agent: banking
    when: card|limit|charge|dispute
    calls:
      - delegate: {agent: credit-card, goal: "{message}"}
  - agent: banking
    when: loan
    calls:
      - delegate: {agent: loan, goal: "{message}"}
  - agent: banking
    when: account|balance|savings|checking
    calls:
      - task: {task_id: balances, agent: dda, goal: List the accounts with their balances}
  - agent: banking
    after: search_references
    results: '## [^\n]+\s+(?P<best>[^\n]+)'  # the first paragraph of the best passage
    reply: "{best}"
  - agent: banking
    after: read_skill
    results: in the (?P<app>[\w ]+ app)
    reply: Please freeze your card now, in the {app}. I can then show your latest charges, and dispute any of them.
  - agent: banking
    after: [task, search_references]
    reply: "{results}"

  # credit-card
  - agent: credit-card
    when: dispute|recogni[sz]e
    calls:
      - task: {task_id: dispute, agent: disputes, goal: "The customer wants to dispute a charge. They wrote: {message}"}
  - agent: credit-card
    after: task
    reply: "{results}"
  - agent: credit-card
    when: &new-limit '\b(?:raise|increase|lower|set|change)(?: \w+){0,3} limit to \$?(?P<limit>[\d,]*\d)(?!\w|[.,]\d)'
    calls:
      - query: {sql: SELECT card FROM cards}
      - getCreditScore
  - agent: credit-card
    when: *new-limit
    after: getCreditScore
    calls:
      - updateCreditCardLimit: {card: "{query.card}", limit: "{limit:number}"}
  - agent: credit-card
    after: updateCreditCardLimit
    results: '"previous": ?(\d+), ?"limit": ?\1\b'
    reply: Your card ending in {query.card} already has a limit of **${updateCreditCardLimit.limit:,}**.
  - agent: credit-card
    after: updateCreditCardLimit
    results: '"previous"'
    calls:
      - query: {sql: "SELECT card, credit_limit, credit_limit - balance AS available FROM cards"}
  - agent: credit-card
    when: *new-limit
    after: query
    reply: >-
      Your card ending in {query.card} now has a limit of **${query.credit_limit:,}**
      (it was ${updateCreditCardLimit.previous:,}), with ${query.available:,.2f} available.
  - agent: credit-card
    after: updateCreditCardLimit
    results: ^(Blocked|Denied)
    reply: "Your limit has not changed. {results}"
  - agent: credit-card
    when: charge|statement
    calls:
      - query:
          sql: >-
            SELECT day AS Date, merchant AS Merchant, printf('$%.2f', amount) AS Amount, status AS Status
            FROM charges ORDER BY day DESC LIMIT 5
  - agent: credit-card
    when: charge|statement
    after: query
    reply: |
      These are your latest card charges:

      {query:table}
  - agent: credit-card
    when: \b(what|show|check|how much)\b
    calls:
      - query: {sql: "SELECT card, credit_limit, balance FROM cards"}
  - agent: credit-card
    after: query
    reply: >-
      Your card ending in {query.card} has a limit of **${query.credit_limit:,}**
      and a balance of **${query.balance:,.2f}**.

  # disputes asks which charge is meant
  - agent: disputes
    calls:
      - query:
          sql: >-
            SELECT printf('%s, $%.2f (%s)', merchant, amount, charge) AS label
            FROM charges WHERE status = 'posted' ORDER BY day DESC LIMIT 4
  - agent: disputes
    after: query
    calls:
      - ask_user: {question: "Which charge do you want to dispute?", options: "{query.*.label}"}
  - agent: disputes
    after: ask_user
    results: (?P<charge>C-\d+)
    calls:
      - openDispute: {charge: "{charge}", reason: The customer disputes this charge.}
  - agent: disputes
    after: ask_user
    reply: I opened no dispute, because your answer names none of those charges.
  - agent: disputes
    after: openDispute
    reply: >-
      I opened dispute **{openDispute.dispute}** for the charge of **${openDispute.amount:,.2f}**
      at {openDispute.merchant}.
  - agent: disputes
    after: query
    results: ^label\s*$
    reply: There is no charge left that can be disputed.

  # loan
  - agent: loan
    calls:
      - query: {sql: "SELECT kind, principal + accrued_interest AS payoff, monthly_payment FROM loans"}
  - agent: loan
    after: query
    reply: >-
      Paying off your {query.kind} loan today would take **${query.payoff:,.2f}**.
      Until then you pay ${query.monthly_payment:,.2f} a month.
  - agent: loan
    results: ^kind,payoff,monthly_payment\s*$
    reply: You have no loan with us.

  # dda
  - agent: dda
    calls:
      - query:
          sql: >-
            SELECT kind AS Account, account AS "Ending in",
            printf('$%,d', balance) || substr(printf('%.2f', balance), -3) AS Balance FROM accounts
  - agent: dda
    after: query
    reply: |
      These are your accounts:

      {query:table}

  # support, in the other Data Product
  - agent: support
    calls:
      - query: {sql: "SELECT ticket, subject, status, note FROM tickets ORDER BY opened DESC LIMIT 1"}
  - agent: support
    after: query
    reply: Your ticket {query.ticket}, “{query.subject}”, is **{query.status}**. {query.note}
  - agent: support
    results: ^ticket,subject,status,note\s*$
    reply: You have no support ticket.

  # A call failed, or gave something that no rule above expects
  - results: .
    reply: "I could not finish that. {results}"
