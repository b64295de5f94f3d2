"""Agents and certificates from logs."""
