"""Plumbing that knows nothing of GPUs: files, caches, processes and progress."""
