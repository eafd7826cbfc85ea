"""In each module, `serve` runs one host's server, and `connect` gives a trainer's actions."""
