"""Whether inputs are complete: evidence from sources, the verdict on it, and pins of the versions that passed."""
