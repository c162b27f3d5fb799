name: selection
kind: selection
description: The accuracy that each method finds on NAS-Bench-201, against the architectures that it trains
benchmarks: [nb201/cifar10]
architectures: all
budgets: [10, 20, 50, 100]
# These read only the graph, so the whole space costs no scoring.
methods: [bayes-opt, evolution, successive-halving, {name: gp, proxies: []}]
tiers:
  quick: {architectures: 2000, seeds: [0, 1, 2], budgets: [10, 20, 40]}
  cpu: {}
---
name: selection-within-limits
kind: selection
benchmarks: [nb201/cifar10]
architectures: all
limits: {params: 5e5, edgegpu_latency: 4}
methods: [bayes-opt, evolution, successive-halving, {name: gp, proxies: []}]
tiers:
  quick: {architectures: 2000, seeds: [0, 1, 2], budgets: [10, 20]}
  cpu: {}
---
name: selection-other-tasks
kind: selection
benchmarks: [nb201/cifar100, nb201/imagenet16]
architectures: all
methods: [bayes-opt, evolution, {name: gp, proxies: []}, parzc]
tiers:
  quick: {architectures: 500, seeds: [0, 1, 2], budgets: [10, 20], methods: [evolution]}
  cpu: {methods: [bayes-opt, evolution, {name: gp, proxies: []}]}
---
name: selection-by-proxy
kind: selection
benchmarks: [nb201/cifar10]
architectures: all
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
budgets: [1, 10, 20, 50, 100]
methods: [params, synflow, snip, meco, parzc, gp, bayes-opt, evolution]
tiers:
  # The samples of nb201's tiers, whose scores it shares.
  quick:
    architectures: 250
    seeds: [0, 1]
    budgets: [1, 10]
    methods: [params, synflow, meco, gp]
  cpu: {architectures: 2000}
