"""From an MMD to a risk: losses, their norm, certificates and credal sets."""
