"""Updating a posterior with new data, and fitting data in shards."""
