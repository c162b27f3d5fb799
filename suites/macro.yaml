name: macro
kind: ranking
description: Proxies and rankers on NAS-Bench-Macro, where size tells little
benchmarks: [macro/cifar10]
architectures: all
labels: [78, 156]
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
  # These networks are wide, so the larger batches of nb201 would cost more than all the rest.
  - jacov
  - epe_nas
  - nwot
  - {name: swap, batch_size: 32}
  - zico
  - az-nas
  - vkdnw
  - vkdnw-agg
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
  quick: {architectures: 400, seeds: [0, 1], labels: [78], timed_architectures: 1, methods: [l2_norm, {name: gp, proxies: []}]}
  cpu: {architectures: 300, labels: [78], timed_architectures: 2}
