name: vkdnw
kind: ranking
description: VKDNW and its aggregate on NAS-Bench-201, then SWAP under its authors' protocol
# vkdnw takes a backward pass for each class, so CIFAR-100 would cost ten times as much.
benchmarks: [nb201/cifar10, nb201/imagenet16]
architectures: all
methods:
  - {name: vkdnw, batch_size: 64}
  - {name: vkdnw-agg, batch_size: 64}
  - {name: az-nas, batch_size: 64}
  - meco
tiers:
  quick: {benchmarks: [nb201/cifar10], architectures: 10, timed_architectures: 1, methods: [{name: vkdnw, batch_size: 64}]}
  cpu: {architectures: 300, timed_architectures: 3}
---
name: swap
kind: ranking
benchmarks: [darts/swap]
architectures: all
methods: [swap_cell]
tiers:
  quick: {architectures: 12, timed_architectures: 1}
  cpu: {architectures: 500}
