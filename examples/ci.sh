#!/usr/bin/env bash
# A CI job that fails when a model stops learning. It needs no network. On these six classes a guess
# scores 16.7% balanced accuracy, and a model that sees no edges about 21%.
set -euo pipefail

gnnkit generate cluster --n 200 --as easy-cluster --set q=0.05
gnnkit train --model gcn --dataset easy-cluster --seeds 41,95 --epochs 4 --params 10k --set train.batch_size=8
gnnkit eval runs/ --min 50
gnnkit report runs/ --strict --out report.md
