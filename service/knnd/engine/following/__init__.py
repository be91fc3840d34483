"""Keeping this server in step with the others that share its catalog."""
