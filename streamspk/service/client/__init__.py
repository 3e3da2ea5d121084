"""Producers, and the connection that every client uses."""
