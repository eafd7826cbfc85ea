"""Does what Docker would with the files in deploy/, on a machine that has no Docker engine."""
