"""The entry points, the registry of providers, and one HTTP exchange with its retries and timeouts."""
