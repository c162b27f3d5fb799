name: vit
kind: ranking
description: Zero-cost proxies, ParZC† and ParZC on ViT-Bench-101's AutoFormer and PiT, plain and distilled
benchmarks: [autoformer/cifar100, autoformer/flowers, autoformer/chaoyang,
             autoformer/cifar100-kd, autoformer/flowers-kd, autoformer/chaoyang-kd,
             pit/cifar100, pit/flowers, pit/chaoyang,
             pit/cifar100-kd, pit/flowers-kd, pit/chaoyang-kd]
architectures: all
labels: [25, 50, 75]
methods: [l2_norm, plain, grad_norm, snip, grasp, fisher, synflow, dss, meco, nwot, jacov, epe_nas, zico, az-nas,
          {name: swap, batch_size: 32}, parzc-dagger:snip, parzc-dagger:synflow, parzc-dagger:dss, parzc, gp,
          {name: gp, proxies: []}]
tiers:
  quick:
    benchmarks: [autoformer/cifar100-kd, pit/cifar100-kd]
    seeds: [0, 1]
    labels: [50]
    timed_architectures: 1
    methods: [l2_norm, {name: gp, proxies: []}]
  cpu:
    labels: [50]
    timed_architectures: 2
    methods: [l2_norm, plain, grad_norm, snip, fisher, synflow, dss, meco, nwot, jacov, az-nas,
              parzc-dagger:snip, parzc-dagger:dss, parzc, gp, {name: gp, proxies: []}]
