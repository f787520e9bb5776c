"""From a working team to a deployed one: the Tests panel, Save as test, Build… and Import…."""
