"""Formulas replayed on counterfactual data. All use of patsy and of formula internals is here."""
