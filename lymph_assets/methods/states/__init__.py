"""Cell states and ecotypes (Steen et al., Cancer Cell 2021)."""
