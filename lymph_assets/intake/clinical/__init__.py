"""From `clinical/` to patients, their samples and their outcomes."""
