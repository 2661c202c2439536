"""Updating a posterior, and fitting data in shards."""
