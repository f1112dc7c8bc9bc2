"""An epidemiological analysis, from imputed data to its table and figure. The data is simulated.

Does inactivity raise the risk of diabetes through body mass index (BMI) and blood pressure?
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special

import pymediate

BASELINE = "age + female"


def cohort(n, rng):
    """A simulated cohort in which a fifth of the BMIs are missing, more often in the young."""
    age, female = rng.uniform(40, 70, n), rng.integers(2, size=n)
    inactive = rng.binomial(1, special.expit((age - 55) / 15))
    bmi = rng.normal(25 + 2 * inactive + 0.04 * (age - 55) * (1 + inactive), 3)
    hypertension = rng.binomial(1, special.expit(-1 + 0.3 * inactive + 0.15 * (bmi - 25)))
    odds = -2.4 + 0.3 * inactive + (0.1 + 0.06 * inactive) * (bmi - 25) + 0.6 * hypertension
    diabetes = rng.binomial(1, special.expit(odds + 0.03 * (age - 55)))
    bmi[rng.uniform(size=n) < special.expit(-1.4 - (age - 55) / 20)] = np.nan
    columns = [age, female, inactive, bmi, hypertension, diabetes]
    return pd.DataFrame(
        dict(
            zip(
                ["age", "female", "inactive", "bmi", "hypertension", "diabetes"],
                columns,
                strict=True,
            )
        )
    )


def impute(data, rng):
    """Draw the missing BMIs from a model that holds the outcome and the analysis's interactions."""
    observed = data.dropna()
    resample = observed.sample(len(observed), replace=True, random_state=rng)
    model = smf.ols("bmi ~ inactive * (diabetes + age) + hypertension + female", resample).fit()
    return data.fillna({"bmi": model.predict(data) + rng.normal(0, model.scale**0.5, len(data))})


def analyse(data):
    bmi = smf.ols(f"bmi ~ inactive * age + {BASELINE}", data).fit()
    pressure = smf.logit(f"hypertension ~ inactive + bmi + {BASELINE}", data).fit(disp=False)
    on_bmi = smf.logit(f"diabetes ~ inactive * bmi + {BASELINE}", data).fit(disp=False)
    on_both = smf.logit(f"diabetes ~ inactive * bmi + hypertension + {BASELINE}", data).fit(
        disp=False
    )
    options = {"treat": "inactive", "scale": "ratio", "method": "delta"}
    return {
        # Natural effects. Given age and sex, nothing confounds inactivity with BMI or diabetes, or
        # BMI with diabetes; and inactivity affects no confounder of the last two.
        "BMI": pymediate.mediate(bmi, on_bmi, **options),
        # The same of both mediators together. The split also needs BMI to come first, and nothing
        # unmeasured to confound it with blood pressure.
        "BMI, then pressure": pymediate.mediate([bmi, pressure], on_both, **options),
        # For blood pressure alone, BMI is a confounder that inactivity affects, so natural effects
        # are not identified. Interventional ones need only that it is measured and modelled.
        "Pressure (interventional)": pymediate.mediate(
            pressure, on_both, post_treatment=bmi, **options
        ),
    }


def main(imputations=20, n=5000):
    rng = np.random.default_rng(1)
    data = cohort(n, rng)
    analyses = [analyse(impute(data, rng)) for _ in range(imputations)]
    results = {name: pymediate.pool([own[name] for own in analyses]) for name in analyses[0]}
    print("Risk ratios of diabetes, with 95% intervals\n")
    print(pymediate.table(results, digits=2), end="\n\n")

    # A controlled effect needs no unmeasured confounding of inactivity or of BMI with diabetes. The
    # four-way split needs all that natural effects do.
    print(pymediate.controlled_direct(results["BMI"], 25), end="\n\n")
    split = pymediate.four_way(results["BMI"], 25)
    print(split, end="\n\n")
    # How far the assumption about BMI and diabetes would have to fail.
    print(pymediate.evalue(results["BMI"]))

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    split.plot(ax=left)
    pymediate.effect_curve(results["BMI"], "age", range(40, 71, 5)).plot(ax=right)
    figure.savefig("epidemiology.png", dpi=150)
    print("\nSaved the figure as epidemiology.png")


if __name__ == "__main__":
    main()
