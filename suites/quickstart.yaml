name: quickstart
kind: ranking
description: Proxies and rankers on NAS-Bench-201 cells, then searches on digits, from data that pip installs
benchmarks: [nb201/cifar10-analog]
architectures: all
batch_size: 16
proxy_seeds: [0]
seeds: [0, 1, 2, 3, 4]
labels: [78, 156, 781]
methods:
  - l2_norm
  - plain
  - grad_norm
  - snip
  - grasp
  - fisher
  - synflow
  - synflow_bn
  - jacov
  - epe_nas
  - nwot
  - zen
  - meco
  - parzc-dagger:snip
  - parzc-dagger:synflow
  - parzc
  - gp
tiers:
  quick: {architectures: 120, seeds: [0, 1], labels: [39], timed_architectures: 2}
  cpu: {architectures: 1000, labels: [39, 78, 156]}
---
kind: search
datasets: [digits]
methods: [darts1, darts2, milenas, zo-darts, zo-darts+, zero-cost]
epochs: 50
retrain_epochs: 300
seeds: [1, 2, 3]
tiers:
  quick:
    recipe: fast
    skeleton: compact
    random_cells: 10
    seeds: [1]
    epochs: 5
    retrain_epochs: 12
    train_images: 300
    val_images: 100
  cpu: {epochs: 10, retrain_epochs: 40}
