name: transnas
kind: ranking
description: Proxies and rankers on TransNAS-Bench-101's two spaces and seven tasks
# A space's seven tasks share their scores.
benchmarks:
  - transnas-micro/class_object
  - transnas-micro/class_scene
  - transnas-micro/jigsaw
  - transnas-micro/room_layout
  - transnas-micro/segmentsemantic
  - transnas-micro/normal
  - transnas-micro/autoencoder
  - transnas-macro/class_object
  - transnas-macro/class_scene
  - transnas-macro/jigsaw
  - transnas-macro/room_layout
  - transnas-macro/segmentsemantic
  - transnas-macro/normal
  - transnas-macro/autoencoder
architectures: all
labels: [78, 156]
# jacov and epe_nas are not applicable. They are listed so that the table says why, beside the published figures.
# Of parzc's default proxies, grad_norm needs the task's loss, and synflow_bn has no value on these networks.
methods: [l2_norm, plain, grad_norm, snip, grasp, fisher, synflow, zen, meco, jacov, epe_nas, nwot, zico, az-nas,
          {name: parzc, proxies: [l2_norm, synflow]}, gp, {name: gp, proxies: []}]
tiers:
  quick:
    benchmarks: [transnas-micro/class_scene, transnas-micro/normal]
    architectures: 60
    seeds: [0, 1]
    labels: [30]
    timed_architectures: 1
    methods: [l2_norm, {name: gp, proxies: []}]
  cpu:
    architectures: 400
    labels: [78]
    timed_architectures: 2
    # This leaves out the costliest proxies, and parzc, which would need 70 slow fits.
    methods: [l2_norm, plain, grad_norm, snip, fisher, synflow, zen, meco, jacov, epe_nas, nwot,
              gp, {name: gp, proxies: []}]
---
name: transnas-selection
kind: selection
description: What sequential optimizers find on each of TransNAS-Bench-101's tasks
benchmarks:
  - transnas-micro/class_object
  - transnas-micro/class_scene
  - transnas-micro/jigsaw
  - transnas-micro/room_layout
  - transnas-micro/segmentsemantic
  - transnas-micro/normal
  - transnas-micro/autoencoder
  - transnas-macro/class_object
  - transnas-macro/class_scene
  - transnas-macro/jigsaw
  - transnas-macro/room_layout
  - transnas-macro/segmentsemantic
  - transnas-macro/normal
  - transnas-macro/autoencoder
architectures: all
budgets: [10, 20, 50, 100]
# These read only the graph, so the whole space costs no scoring.
methods: [bayes-opt, evolution, local-search, {name: gp, proxies: []}]
tiers:
  quick: {benchmarks: [transnas-macro/room_layout], architectures: 500, seeds: [0, 1], budgets: [10, 20], methods: [evolution]}
  cpu: {budgets: [20, 50], methods: [bayes-opt, evolution, local-search]}
