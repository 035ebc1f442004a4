"""From `expression/` to one matrix with known genes and known units."""
