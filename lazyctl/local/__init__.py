"""The streaming memory, and local models fitted to it."""
