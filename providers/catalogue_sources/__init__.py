"""What ``update_catalogue.py`` is made of. None of it is installed."""
