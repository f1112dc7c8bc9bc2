"""Genes, brain regions and cognitive scores. ALL DATA HERE IS SIMULATED, and so is every finding.

uv run vignettes/many_to_many.py [people, by default 1000]
"""

import sys

import numpy as np
import pandas as pd

import pymediate

SCORES = ["memory", "executive", "language", "visuospatial"]
# The truth: each variant changes two regions, and each region one or two scores.
VARIANT_EFFECTS = {
    ("snp_010", "region_03"): -0.09,
    ("snp_010", "region_17"): -0.07,
    ("snp_042", "region_17"): 0.08,
    ("snp_042", "region_25"): -0.08,
    ("snp_077", "region_31"): -0.10,
    ("snp_077", "region_03"): 0.06,
}
REGION_EFFECTS = {
    ("region_03", "memory"): 6.0,
    ("region_03", "language"): 3.5,
    ("region_17", "executive"): 5.0,
    ("region_25", "language"): 4.5,
    ("region_31", "visuospatial"): 5.5,
}


def matrix(effects, rows, columns):
    return pd.Series(effects).unstack().reindex(index=rows, columns=columns).fillna(0)


def simulate(n, rng):
    """Return a cohort with more variants than people, and its true indirect effects."""
    snps = [f"snp_{k:03}" for k in range(max(6 * n // 5, 100))]
    regions = [f"region_{k:02}" for k in range(68)]
    alpha, beta = matrix(VARIANT_EFFECTS, snps, regions), matrix(REGION_EFFECTS, regions, SCORES)
    age, sex = rng.normal(73, 7, (n, 1)), rng.choice(["female", "male"], n)
    # Variants are inherited in blocks of five, and all regions share some of their thickness.
    blocks = rng.normal(size=(2, n, len(snps)))[:, :, np.arange(len(snps)) // 5]
    alleles = (blocks + rng.normal(size=blocks.shape) > 0.6).sum(axis=0)
    thickness = 3.2 - 0.01 * age + alleles @ alpha.to_numpy()
    thickness += rng.normal(0, 0.05, (n, 1)) + rng.normal(0, 0.1, (n, len(regions)))
    scores = thickness @ beta.to_numpy() - 0.03 * age + rng.normal(size=(n, len(SCORES)))
    scores[:, 0] += 0.3 * (sex == "female") - 0.3 * alleles[:, 90]
    data = pd.DataFrame(np.hstack([alleles, thickness, scores]), columns=snps + regions + SCORES)
    return data.assign(age=age, sex=sex), snps, regions, alpha @ beta


def main(n):
    data, snps, regions, truth = simulate(n, np.random.default_rng(1))
    print("SIMULATED DATA: no variant, region or finding below is real.\n")
    fit = pymediate.mediate_mmm(
        data, exposures=snps, mediators=regions, outcomes=SCORES, adjust=["age", "sex"], rng=1
    )
    print(fit, end="\n\n")

    table = fit.tidy().assign(truth=truth.to_numpy().ravel())
    shown = ["exposure", "outcome", "truth", "estimate", "conf_low", "conf_high", "p_adjusted"]
    print(f"Found at a false discovery rate of 5%, of {(table.truth != 0).sum()} true effects:\n")
    print(table.loc[table.p_adjusted <= 0.05, shown].round(3).to_string(index=False), end="\n\n")

    print("One more copy of both snp_010 and snp_077:\n")
    print(fit.effects({"snp_010": 1, "snp_077": 1}).round(3), end="\n\n")
    print(fit.stability(max(n // 20, 2), rng=1), end="\n\n")

    scores = fit.cross_validate(3, rng=1).pivot(index="outcome", columns="source", values="r2")
    print("Out-of-sample R², from age and sex, with the variants, and with the scans too:\n")
    print(scores.round(2), end="\n\n")

    for name, ax in [("effects", fit.plot(top=15)), ("paths", fit.plot_paths(top=12))]:
        ax.set_title("Simulated data")
        ax.figure.savefig(f"many_to_many_{name}.png", dpi=150)
        print(f"Saved many_to_many_{name}.png")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
