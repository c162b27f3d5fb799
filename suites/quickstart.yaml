name: quickstart
kind: ranking
description: Every method on NAS-Bench-201 cells, from data that pip installs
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
  - parzc-dagger:snip
  - parzc-dagger:synflow
  - parzc
tiers:
  quick: {architectures: 180, seeds: [0, 1], labels: [39, 78]}
  cpu: {architectures: 1000, labels: [39, 78, 156]}
