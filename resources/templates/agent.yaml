# A parent reads the description to choose whom to call.
description: $description

system_prompt: |
  You are the $name specialist.
  Do what you are asked, and say so plainly when you cannot.

# Built-ins, and the names of functions in Flows/.
tools:
  - current_datetime
