"""Write the data sets of the installed R package into pymediate/datasets, and the tests' own.

uv run r_reference/with_r.py python -m r_reference.export_datasets
"""

import json
from pathlib import Path

import pandas as pd

from pymediate import datasets
from r_reference import reference, session


def column_type(column: pd.Series) -> str | dict:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {"categories": list(column.cat.categories), "ordered": bool(column.cat.ordered)}
    return "int64" if column.dtype.kind == "i" else "float64"


def main() -> None:
    folder, columns = Path(datasets.__file__).parent, {}
    for name in datasets.names():
        frame = session.dataset(name)
        frame.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")
        columns[name] = {label: column_type(column) for label, column in frame.items()}
    (folder / "columns.json").write_text(json.dumps(columns, indent=1) + "\n", "utf-8")
    for name in session.R["ls"](session.robjects.globalenv, pattern="^simulate_"):
        path = reference.FOLDER / "data" / f"{name.removeprefix('simulate_')}.csv"
        frame = session.from_r(session.R[name]())
        frame.to_csv(path, index=False, lineterminator="\n", float_format="%.9g")


if __name__ == "__main__":
    main()
