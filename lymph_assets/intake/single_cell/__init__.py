"""Single cells in `cells/`: count matrices, tables that describe cells, and 10x receptor contigs."""
