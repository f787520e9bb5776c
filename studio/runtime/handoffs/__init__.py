"""Every way to hand off work. All of them start a child run under the tool call."""
