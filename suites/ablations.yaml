name: ablations
kind: ranking
description: ParZC without each of its parts, the depths that it leans on, and ParZC†'s frequency
benchmarks: [nb201/cifar10]
architectures: all
labels: [78, 781]
importance: true
methods:
  - {name: parzc, labels: [39, 78, 156, 781]}
  - {name: parzc, loss: mse}
  - {name: parzc, loss: pairwise}
  - {name: parzc, bayesian: false}
  - {name: parzc, mixer: none}
  - {name: parzc, mixer: attention}
  - meco
  - {name: parzc-dagger, proxy: snip, frequency: 0.1}
  - parzc-dagger:snip
  - {name: parzc-dagger, proxy: snip, frequency: 0.5}
  - {name: parzc-dagger, proxy: synflow_bn, frequency: 0.1}
  - parzc-dagger:synflow_bn
  - {name: parzc-dagger, proxy: synflow_bn, frequency: 0.5}
tiers:
  # The sample of nb201's quick tier, whose scores it shares.
  quick:
    architectures: 250
    seeds: [0]
    labels: [78]
    timed_architectures: 2
    methods: [parzc, {name: parzc, loss: mse}, {name: parzc, mixer: none},
              {name: parzc-dagger, proxy: snip, frequency: 0.1}]
  cpu: {architectures: 2000, labels: [78]}
---
name: node-spread
kind: ranking
benchmarks: [nb201/cifar10]
architectures: 1000
proxy_seeds: [0, 1, 2, 3, 4]
node_spread: true
methods: [grad_norm, snip, synflow_bn]
tiers:
  quick: {architectures: 10, proxy_seeds: [0, 1], timed_architectures: 2}
  cpu: {architectures: 100}
