"""The data checks of the `deconvolution` domain."""

from lymph_assets.tables.schema import Check

MIN_FIT_CORRELATION = 0.3

SIGNATURE_FITS = Check(
    "signature_fits",
    f"The signature reconstructs every sample with a correlation of at least {MIN_FIT_CORRELATION}.",
    "minimum correlation",
)
SAMPLES_HAVE_FRACTIONS = Check(
    "samples_have_fractions", "The file that the `fractions` setting names has every sample.", "missing sample count"
)
