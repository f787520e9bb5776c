-- A fictional bank. Amounts are in US dollars. Every table has a customer_id.

CREATE TABLE customers (customer_id TEXT PRIMARY KEY, name TEXT NOT NULL, credit_score INTEGER NOT NULL);
INSERT INTO customers VALUES
  ('1001', 'Sample Customer A', 742),
  ('1002', 'Sample Customer B', 618),
  ('1003', 'Sample Customer C', 801);

CREATE TABLE accounts (
  account TEXT PRIMARY KEY, -- the last four digits
  customer_id TEXT NOT NULL,
  kind TEXT NOT NULL,
  balance REAL NOT NULL
);
INSERT INTO accounts VALUES
  ('2210', '1001', 'Checking', 3284.17),
  ('2875', '1001', 'Savings', 15900.00),
  ('3306', '1002', 'Checking', 412.55),
  ('5148', '1003', 'Checking', 9120.40),
  ('5733', '1003', 'Savings', 48250.75);

CREATE TABLE cards (
  card TEXT PRIMARY KEY, -- the last four digits
  customer_id TEXT NOT NULL,
  credit_limit INTEGER NOT NULL,
  balance REAL NOT NULL
);
INSERT INTO cards VALUES
  ('4417', '1001', 5000, 1243.56),
  ('9052', '1002', 1500, 1180.29),
  ('7731', '1003', 12000, 2310.00);

CREATE TABLE charges (
  charge TEXT PRIMARY KEY,
  customer_id TEXT NOT NULL,
  card TEXT NOT NULL,
  day TEXT NOT NULL,
  merchant TEXT NOT NULL,
  amount REAL NOT NULL,
  status TEXT NOT NULL -- posted or disputed
);
INSERT INTO charges VALUES
  ('C-101', '1001', '4417', '2026-11-03', 'Example Airlines', 612.40, 'posted'),
  ('C-102', '1001', '4417', '2026-11-08', 'Sample Grocer', 86.12, 'posted'),
  ('C-103', '1001', '4417', '2026-11-12', 'Demo Fuel', 54.30, 'posted'),
  ('C-104', '1001', '4417', '2026-11-17', 'Placeholder Books', 31.75, 'posted'),
  ('C-105', '1001', '4417', '2026-11-21', 'Mystery Gadgets', 389.99, 'posted'),
  ('C-106', '1001', '4417', '2026-11-24', 'Sample Grocer', 69.00, 'posted'),
  ('C-201', '1002', '9052', '2026-11-05', 'Test Garage', 1045.00, 'posted'),
  ('C-202', '1002', '9052', '2026-11-19', 'Sample Grocer', 135.29, 'posted'),
  ('C-301', '1003', '7731', '2026-11-10', 'Example Hotels', 1890.00, 'posted'),
  ('C-302', '1003', '7731', '2026-11-22', 'Demo Bicycles', 420.00, 'posted');

CREATE TABLE disputes (dispute TEXT PRIMARY KEY, customer_id TEXT NOT NULL, charge TEXT NOT NULL, reason TEXT NOT NULL);

CREATE TABLE loans (
  loan TEXT PRIMARY KEY,
  customer_id TEXT NOT NULL,
  kind TEXT NOT NULL,
  principal REAL NOT NULL, -- still owed
  accrued_interest REAL NOT NULL,
  rate REAL NOT NULL, -- per cent a year
  monthly_payment REAL NOT NULL
);
INSERT INTO loans VALUES
  ('L-11', '1001', 'car', 12368.15, 61.85, 6.0, 415.20),
  ('L-31', '1003', 'home', 214500.00, 804.38, 4.5, 1368.05);

CREATE TABLE payslips (customer_id TEXT NOT NULL, day TEXT NOT NULL, employer TEXT NOT NULL, net_pay REAL NOT NULL);
INSERT INTO payslips VALUES
  ('1001', '2026-10-30', 'Example Works', 4120.00),
  ('1003', '2026-10-30', 'Sample Labs', 7480.50);
