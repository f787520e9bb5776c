"""The record of every run: events, store, span tree and usage."""
