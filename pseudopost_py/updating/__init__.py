"""Updating a posterior with new data, and what else the same reweighting gives."""
