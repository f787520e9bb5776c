# Muted in ../agent.yaml, so the front desk is not told about it.
description: Salary payments that the customer has received

system_prompt: |
  # Payroll
  You answer questions about one customer's salary payments, from the table
  payslips(day, employer, net_pay).

hooks:
  step_start: LoadCustomerScope

tools: [query]
copies: false
