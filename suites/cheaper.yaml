name: cheaper
kind: ranking
description: What bfloat16 and the compact skeleton save in seconds, and cost in Kendall
benchmarks: [nb201/cifar10]
architectures: 2000
methods:
  - plain
  - grad_norm
  - snip
  - fisher
  - synflow
  - meco
  - {name: jacov, batch_size: 64}
  - {name: plain, skeleton: compact}
  - {name: grad_norm, skeleton: compact}
  - {name: snip, skeleton: compact}
  - {name: fisher, skeleton: compact}
  - {name: synflow, skeleton: compact}
  - {name: meco, skeleton: compact}
  - {name: jacov, batch_size: 64, skeleton: compact}
  - {name: plain, precision: bf16}
  - {name: grad_norm, precision: bf16}
  - {name: snip, precision: bf16}
  - {name: fisher, precision: bf16}
  - {name: jacov, batch_size: 64, precision: bf16}
tiers:
  # bfloat16 is very slow on a processor that has no instructions for it.
  quick: {architectures: 60, timed_architectures: 2, methods: [snip, meco, {name: snip, skeleton: compact}, {name: meco, skeleton: compact}]}
  cpu: {architectures: 300}
---
name: cheaper-nb101
kind: ranking
benchmarks: [nb101/cifar10]
architectures: 1000
methods:
  - snip
  - nwot
  - synflow
  - {name: snip, skeleton: compact}
  - {name: nwot, skeleton: compact}
  - {name: synflow, skeleton: compact}
  - {name: snip, precision: bf16}
  - {name: nwot, precision: bf16}
  - {name: snip, precision: bf16, skeleton: compact}
  - {name: nwot, precision: bf16, skeleton: compact}
tiers:
  quick: {architectures: 10, timed_architectures: 1, methods: [{name: synflow, skeleton: compact}]}
  cpu: {architectures: 100}
