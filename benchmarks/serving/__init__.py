"""Servers under benchmark, and the clients that time them. Everything stays on loopback."""
