name: nb101
kind: ranking
description: Zero-cost proxies, ParZC† and ParZC on NAS-Bench-101
benchmarks: [nb101/cifar10]
architectures: 20000
labels: [100, 172, 424, 4236]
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
  - nwot
  - jacov
  - az-nas
  - {name: jacov, batch_size: 64}
  - {name: epe_nas, batch_size: 64}
  - {name: swap, batch_size: 64}
  - {name: zico, batch_size: 64}
  - {name: az-nas, batch_size: 64}
  - parzc-dagger:grad_norm
  - parzc-dagger:snip
  - parzc-dagger:synflow
  - parzc
  - gp
  - {name: gp, proxies: []}
tiers:
  # One pass over the batch costs as much as twenty cells' l2_norm.
  quick:
    architectures: 150
    seeds: [0, 1]
    labels: [50]
    timed_architectures: 1
    methods: [l2_norm, {name: gp, proxies: []}]
  cpu:
    architectures: 1000
    labels: [100, 172, 424]
    # These networks are wide, so the batches of 64 would cost more than all the rest.
    methods: [l2_norm, plain, grad_norm, snip, fisher, nwot, synflow, synflow_bn, meco, jacov, az-nas,
              parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow, parzc, gp, {name: gp, proxies: []}]
