name: nb201
kind: ranking
description: Zero-cost proxies, ParZC† and ParZC on the three official NAS-Bench-201 tasks
benchmarks: [nb201/cifar10, nb201/cifar100, nb201/imagenet16]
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
  - zen
  - meco
  # These compare the images of a batch with each other, and were published on larger batches.
  - {name: jacov, batch_size: 64}
  - {name: epe_nas, batch_size: 64}
  - {name: nwot, batch_size: 64}
  - {name: swap, batch_size: 64}
  - {name: zico, batch_size: 64}
  - {name: az-nas, batch_size: 64}
  - parzc-dagger:l2_norm
  - parzc-dagger:plain
  - parzc-dagger:grad_norm
  - parzc-dagger:snip
  - parzc-dagger:grasp
  - parzc-dagger:fisher
  - parzc-dagger:synflow
  - parzc-dagger:synflow_bn
  - parzc
  - gp
tiers:
  quick:
    benchmarks: [nb201/cifar10, nb201/imagenet16]  # They share their scores.
    architectures: 250
    seeds: [0, 1]
    labels: [78]
    timed_architectures: 2
    methods: [l2_norm, plain, grad_norm, snip, fisher, synflow, synflow_bn, meco,
              {name: jacov, batch_size: 64}, {name: epe_nas, batch_size: 64}, {name: nwot, batch_size: 64},
              parzc-dagger:snip, parzc-dagger:synflow, parzc, gp]
  cpu: {architectures: 2000}
