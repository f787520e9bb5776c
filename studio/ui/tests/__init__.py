"""The Tests panel and Save as Test."""
