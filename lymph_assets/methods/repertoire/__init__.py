"""B-cell receptor repertoires: their metrics, and the lymphoma classifier of Schmidt-Barbo et al. (2024)."""
