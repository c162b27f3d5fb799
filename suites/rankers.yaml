name: rankers
kind: ranking
description: gp and ParZC's hybrid from few labels, at the counts of published rankers, and what each part adds
benchmarks: [nb201/cifar10]
architectures: all
labels: [78, 156]
methods:
  - {name: gp, labels: [32, 64, 78, 128, 156, 256]}
  - {name: gp, proxies: []}
  - parzc-graph
  - {name: parzc-graph, proxies: []}
  - parzc
  # The papers' split, at the label counts of FLAN's and ParZC's published figures.
  - {name: gp, split: architecture, labels: [32, 64, 128, 256]}
  - {name: parzc-graph, split: architecture, labels: [156]}
tiers:
  # The sample of nb201's quick tier, whose scores it shares.
  quick: {architectures: 250, seeds: [0], labels: [78], timed_architectures: 1, methods: [parzc-graph]}
  cpu: {architectures: 2000}
---
name: rankers-nb101
kind: ranking
benchmarks: [nb101/cifar10]
architectures: 20000
labels: [100, 172]
methods:
  - {name: gp, labels: [32, 64, 100, 128, 172, 256]}
  - {name: gp, proxies: []}
  - parzc-graph
  - {name: parzc-graph, proxies: []}
  - parzc
tiers:
  quick: {architectures: 150, seeds: [0], labels: [64], timed_architectures: 1, methods: [{name: gp, proxies: []}]}
  cpu: {architectures: 1000, timed_architectures: 2}
---
# No setting of gp was chosen on these. It reads only their graphs, so they cost no passes.
name: rankers-elsewhere
kind: ranking
benchmarks: [macro/cifar10, darts/swap]
architectures: 1000
labels: [78]
methods: [{name: gp, proxies: []}]
tiers:
  quick: {benchmarks: [macro/cifar10], architectures: 400, seeds: [0], timed_architectures: 1}
  cpu: {}
