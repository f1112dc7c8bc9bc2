"""Two real mediation analyses. Prints their summaries and saves a figure as quickstart.png."""

import matplotlib.pyplot as plt
import statsmodels.formula.api as smf

import pymediate

# JOBS II: does a job-search workshop lower depression by raising confidence in the search?
jobs = pymediate.datasets.load("jobs")
baseline = "econ_hard + sex + age + educ + income"
confidence = smf.ols(f"job_seek ~ treat + {baseline}", jobs).fit()
depression = smf.ols(f"depress2 ~ treat + job_seek + {baseline}", jobs).fit()
workshop = pymediate.mediate(confidence, depression, treat="treat", method="bootstrap", rng=1)
print(workshop, end="\n\n\n")

# Framing: does a negative story on immigration move people to write to Congress through anxiety?
# The outcome is binary, so the effects are differences in its probability.
framing = pymediate.datasets.load("framing")
baseline = "age + educ + gender + income"
anxiety = smf.ols(f"emo ~ treat + {baseline}", framing).fit()
message = smf.probit(f"cong_mesg ~ treat * emo + {baseline}", framing).fit(disp=False)
story = pymediate.mediate(anxiety, message, treat="treat", robust_se=True, rng=1)
print(story)

figure, (top, bottom) = plt.subplots(2, figsize=(6.5, 6), layout="constrained")
workshop.plot(ax=top).set_title("JOBS II", loc="left")
story.plot(ax=bottom).set_title("Framing", loc="left")
figure.savefig("quickstart.png", dpi=200)
print("\nSaved the figure as quickstart.png")
