name: nds
kind: ranking
description: Proxies, ParZC† and ParZC on NDS's cell spaces, then on SWAP-NAS's DARTS cells, which are not NDS
benchmarks: [nds/darts, nds/nasnet, nds/enas, nds/pnas, nds/amoeba,
             nds/darts-fix-w-d, nds/enas-fix-w-d, nds/pnas-fix-w-d]
architectures: 1000
labels: [100, 600]
methods: [l2_norm, plain, grad_norm, snip, grasp, fisher, synflow, zen, meco, jacov, epe_nas, nwot, zico,
          {name: az-nas, batch_size: 64}, {name: swap, batch_size: 32},
          parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow, parzc, gp, {name: gp, proxies: []}]
tiers:
  quick:
    benchmarks: [nds/darts]
    architectures: 100
    seeds: [0, 1]
    labels: [40]
    timed_architectures: 1
    methods: [l2_norm, {name: gp, proxies: []}]
  cpu:
    benchmarks: [nds/darts, nds/nasnet, nds/enas, nds/pnas, nds/amoeba]
    architectures: 200
    labels: [100]
    methods: [l2_norm, plain, grad_norm, snip, fisher, nwot, synflow, parzc-dagger:snip, parzc, gp,
              {name: gp, proxies: []}]
---
name: darts
kind: ranking
benchmarks: [darts/swap]
architectures: all
labels: [100, 600]
methods: [l2_norm, plain, grad_norm, snip, grasp, fisher, synflow, zen, meco, jacov, epe_nas, nwot, zico,
          az-nas, {name: az-nas, batch_size: 64}, {name: swap, batch_size: 32},
          parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow, parzc, gp, {name: gp, proxies: []}]
tiers:
  quick:
    architectures: 150
    seeds: [0, 1]
    labels: [50]
    timed_architectures: 1
    methods: [l2_norm, meco, {name: gp, proxies: []}]
  cpu:
    labels: [100]
    methods: [l2_norm, plain, grad_norm, snip, fisher, nwot, synflow, meco,
              jacov, zico, az-nas, {name: swap, batch_size: 32},
              parzc-dagger:grad_norm, parzc-dagger:snip, parzc-dagger:synflow, parzc, gp, {name: gp, proxies: []}]
