"""How many test molecules lie within `predict --interval`, over five random splits of ESOL.

python benchmarks/intervals.py delaney-processed.csv
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import gnnkit

SPLIT_SEEDS = (0, 1, 2, 3, 4)
TARGET = "measured log solubility in mols per litre"


def main(source: str) -> None:
    shares = []
    print("split  test  covered  half width  test RMSE")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in SPLIT_SEEDS:
            dataset = gnnkit.generate(
                "smiles",
                source=source,
                target=TARGET,
                seed=seed,
                settings={"split": "random"},
                data_dir=scratch,
            )
            small = {"model.width": 32, "train.batch_size": 64}
            (run,) = gnnkit.train("gcn", dataset, epochs=30, settings=small, runs_dir=Path(scratch, "runs"))
            rows = gnnkit.predict(
                run, dataset, split="test", with_targets=True, interval=0.9, data_dir=scratch
            ).rows
            shares.append(fmean(row["lower"] <= row["target"] <= row["upper"] for row in rows))
            half_width = rows[0]["upper"] - rows[0]["prediction"]
            print(f"{seed:5}  {len(rows):4}  {shares[-1]:7.1%}  {half_width:10.2f}  {run.result.test:9.2f}")
    print(f"mean {fmean(shares):.1%}")


if __name__ == "__main__":
    main(sys.argv[1])
