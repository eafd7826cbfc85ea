"""The work that bench/keyed.py times, and its peers.

In a peer's module, `filled(count)` gives a Store for each way of calling it. The fastest counts.
"""
