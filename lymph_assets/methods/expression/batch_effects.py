"""Whether discovered groups of samples reproduce a recorded batch."""

import pandas as pd

_MIN_MEAN_BATCH_SIZE = 3
_MIN_ADJUSTED_MUTUAL_INFORMATION = 0.5


def is_confounded_with_batches(labels: pd.Series, batches: pd.Series) -> bool:
    """Return whether `labels` and `batches` have an adjusted mutual information of at least 0.5.

    The score is normalized by the lower entropy, so it is 1 if either partition refines the other.

    Parameters
    ----------
    labels
        By sample, its discovered group. Samples with a null are ignored.
    batches
        By sample, its batch. Samples with a null are ignored. The result is False for a single batch, and for batches
        of under 3 samples on average.
    """
    from sklearn.metrics import adjusted_mutual_info_score

    batches = batches.reindex(labels.dropna().index).dropna()
    if not 1 < batches.nunique() <= len(batches) / _MIN_MEAN_BATCH_SIZE:
        return False
    score = adjusted_mutual_info_score(batches, labels[batches.index], average_method="min")
    return bool(score >= _MIN_ADJUSTED_MUTUAL_INFORMATION)
