name: jdr
kind: ranking
description: Proxies denoised by JDR, beside the raw ones and their means over neighbours
# The settings were chosen on nb201/cifar10. The samples are those of other suites, whose scores it shares.
benchmarks: [nb201/cifar100]
architectures: all
methods: [jdr:snip, jdr:synflow, jdr:meco]
tiers:
  quick: {benchmarks: [nb201/imagenet16], architectures: 250, timed_architectures: 1, methods: [jdr:snip]}
  cpu: {architectures: 2000}
---
name: jdr-elsewhere
kind: ranking
benchmarks: [nb101/cifar10, macro/cifar10]
architectures: 5000
methods: [jdr:snip, jdr:synflow, jdr:meco]
tiers:
  quick: {benchmarks: [macro/cifar10], architectures: 30, timed_architectures: 1, methods: [smoothed:meco]}
  cpu: {architectures: 300, timed_architectures: 2}
