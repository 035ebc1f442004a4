"""Cox models, Kaplan-Meier curves, cut-points, trials and pooling."""
