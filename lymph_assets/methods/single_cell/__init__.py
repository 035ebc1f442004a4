"""Single-cell methods of Cillo et al. 2020 and Steen et al. 2021. Counts stay sparse, cells by genes."""
