"""A two-gene classifier. It illustrates the interface and has not been validated."""

import pandas as pd

from lymph_assets.methods.expression.matrix import Expression
from lymph_assets.methods.subtypes.interface import Calls, Classifier
from lymph_assets.methods.withheld import Withheld


def classify(expression: Expression) -> Calls:
    """Call each sample by whether it expresses more IRF4 or more MME."""
    if not {"IRF4", "MME"} <= set(expression.log2.index):
        raise Withheld("it requires the genes IRF4 and MME")
    score = (expression.log2.loc["IRF4"] - expression.log2.loc["MME"]).dropna()
    subtype = (score > 0).map({True: "IRF4-high", False: "MME-high"})
    return Calls(pd.DataFrame({"subtype": subtype, "score": score}))


CLASSIFIER = Classifier(name="irf4_mme", title="IRF4 against MME", citation="The example plugin.", classify=classify)
