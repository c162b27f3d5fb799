# The first part needs no download, so it gives a table at once, and also offline.
name: parzc
kind: ranking
description: The tables of ParZC, on NAS-Bench-101 and 201, NDS and the transformers, with its ablations
benchmarks: [nb201/cifar10-analog]
architectures: 1000
labels: [39, 78, 156]
methods: [parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow_bn, parzc]
tiers:
  # A fit of ParZC costs as much as scoring 50 cells, and two run side by side.
  quick: {architectures: 60, seeds: [0], labels: [12, 24], timed_architectures: 1}
  cpu: {}
---
# The other parts draw the samples of nb201, nb101, nds and vit, so at cpu and full they share those suites' results.
name: parzc-nb201
include: nb201
tiers:
  quick:
    benchmarks: [nb201/cifar10, nb201/cifar100, nb201/imagenet16]
    architectures: 80
    seeds: [0]
    timed_architectures: 1
    methods: [parzc-dagger:l2_norm, parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow_bn]
---
name: parzc-ablations
benchmarks: [nb201/cifar10]
architectures: all
labels: [78]
importance: true
methods:
  - {name: parzc, labels: [39, 78, 156, 781]}
  - {name: parzc, loss: mse}
  - {name: parzc, loss: pairwise}
  - {name: parzc, bayesian: false}
  - {name: parzc, mixer: none}
  - {name: parzc-graph, labels: [78, 156]}
  - {name: parzc-graph, proxies: []}
  - {name: parzc-graph, split: architecture, labels: [156]}
tiers:
  quick:
    architectures: 80
    seeds: [0]
    labels: [32]
    importance: false
    timed_architectures: 1
    methods: [{name: parzc, labels: [16, 32]}, {name: parzc, loss: mse}, {name: parzc, loss: pairwise},
              {name: parzc, bayesian: false}, {name: parzc, mixer: none}]
  cpu: {architectures: 2000}
---
# On the remaining spaces, a pass over the batch takes seconds, so quick reads only the weights.
name: parzc-nb101
benchmarks: [nb101/cifar10]
architectures: 20000
labels: [100, 172, 424]
methods: [plain, fisher, nwot, meco, jacov, az-nas, parzc-dagger:l2_norm, parzc-dagger:grad_norm, parzc-dagger:snip,
          parzc-dagger:synflow, parzc, {name: parzc-graph, labels: [100, 172]}, gp]
tiers:
  quick: {architectures: 60, seeds: [0], timed_architectures: 1, methods: [parzc-dagger:l2_norm]}
  cpu: {architectures: 1000}
---
name: parzc-nds
benchmarks: [nds/darts, nds/nasnet, nds/enas]
architectures: 1000
labels: [100, 600]
methods: [plain, grad_norm, fisher, nwot, synflow, parzc-dagger:l2_norm, parzc-dagger:snip, parzc, gp]
tiers:
  quick: {architectures: 30, seeds: [0], timed_architectures: 1, methods: [parzc-dagger:l2_norm]}
  cpu: {architectures: 200, labels: [100]}
---
name: parzc-vit
benchmarks: [autoformer/cifar100-kd, autoformer/flowers-kd, autoformer/chaoyang-kd,
             pit/cifar100-kd, pit/flowers-kd, pit/chaoyang-kd]
architectures: all
labels: [25, 50, 75]
methods: [plain, grad_norm, fisher, synflow, jacov, az-nas, parzc-dagger:l2_norm, parzc-dagger:snip, parzc-dagger:dss,
          parzc, gp]
tiers:
  quick:
    benchmarks: [autoformer/cifar100-kd, pit/cifar100-kd]
    architectures: 20
    seeds: [0]
    timed_architectures: 1
    methods: [parzc-dagger:l2_norm]
  cpu: {labels: [50], timed_architectures: 2}
