"""B-cell receptor files from MiXCR, AIRR tools, immunoSEQ and Cell Ranger, to one table of clonotypes."""
