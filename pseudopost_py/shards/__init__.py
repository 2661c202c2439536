"""Divide and conquer: fit the data a shard at a time, and combine the fits."""
