"""Validation and conversion of what users pass in, done once at the door."""
