"""Real container engines for the checks of deploy/, which leave this machine as it is."""
