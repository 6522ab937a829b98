"""Each library, used in the fastest way that gives the whole reply. See `worker.py`."""
