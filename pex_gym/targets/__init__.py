"""Adapters for the models under examination."""
