"""Each library, used in the fastest way that also assembles the message. See `worker.py`."""
