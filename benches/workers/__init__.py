"""Measurements that need the peers, each in a process of its own: python -m workers MODULE FUNCTION JSON."""
