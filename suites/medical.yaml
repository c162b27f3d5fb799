include: nb201
name: medical
description: Do proxies and CIFAR-10 accuracies carry over to medical images?
benchmarks: [nb201/organamnist]
labels: [78, 156]
methods:
  - lookup:nb201/cifar10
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
  - {name: jacov, batch_size: 64}
  - {name: epe_nas, batch_size: 64}
  - {name: nwot, batch_size: 64}
  - {name: swap, batch_size: 64}
  - {name: zico, batch_size: 64}
  - {name: az-nas, batch_size: 64}
  - {name: az_expressivity, batch_size: 64}
  - {name: az_progressivity, batch_size: 64}
  - {name: az_trainability, batch_size: 64}
  - {name: vkdnw, batch_size: 64}
  - {name: vkdnw-agg, batch_size: 64}
  - parzc-dagger:l2_norm
  - parzc-dagger:plain
  - parzc-dagger:grad_norm
  - parzc-dagger:snip
  - parzc-dagger:grasp
  - parzc-dagger:fisher
  - parzc-dagger:synflow
  - parzc-dagger:synflow_bn
  - parzc
  - parzc-graph
  - gp
  - {name: gp, proxies: []}
tiers:
  quick:
    architectures: 100
    seeds: [0, 1]
    labels: [40]
    timed_architectures: 1
    methods: [lookup:nb201/cifar10, l2_norm, grad_norm, snip, synflow, meco, gp]
  cpu: {architectures: all, labels: [78], timed_architectures: 3}
