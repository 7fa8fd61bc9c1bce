"""The backends behind one protocol, their choice, and the context of a call."""
