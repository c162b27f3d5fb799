name: macro
kind: ranking
description: Proxies and rankers on NAS-Bench-Macro, where size tells little
benchmarks: [macro/cifar10]
architectures: all
labels: [78, 156]
# Equal networks share their accuracy here, so one that equals a label must not be scored.
split: function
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
  - {name: gp, proxies: []}
tiers:
  quick: {architectures: 400, seeds: [0, 1], labels: [78], timed_architectures: 1, methods: [l2_norm, {name: gp, proxies: []}]}
  cpu: {architectures: 1000}
