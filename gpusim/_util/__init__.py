"""Plumbing that knows nothing of GPUs: files, caches, processes and progress."""

import time

IMPORTED_S = time.time()
"""When gpusim was imported. A module that was edited later may differ from the running code."""
