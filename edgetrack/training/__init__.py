"""Trains fusion's networks. Needs the extra `train`."""
