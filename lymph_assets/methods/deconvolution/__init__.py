"""Cell fractions and purified profiles from bulk expression."""
