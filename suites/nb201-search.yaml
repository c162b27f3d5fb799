name: nb201-search
kind: search
description: Search on CIFAR-10, judged by NAS-Bench-201's table and by random search at the same cost
benchmarks: [nb201/cifar10]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
budget: 10
# The keys' defaults are NAS-Bench-201's reference protocol, and these options are the papers' own.
methods:
  - darts1
  - darts2
  - milenas
  - {name: gdas, epochs: 250}
  - zo-darts
  - zo-darts+
  - zo-darts-steady
  - {name: beta-darts, epochs: 100}
  - {name: darts-pt, epochs: 100, tuning: 0.05}
  - zero-cost
  - {name: zero-cost, cells: all}
  # These options were chosen for a budget of 10, by validation accuracy on other seeds (docs/selection.md).
  - random-search
  - {name: local-search, start: 5}
  - {name: evolution, population: 5, tournament: 10}
  - {name: bayes-opt, start: 7}
  - {name: successive-halving, short_share: 0.8}
  - bayes-halving
tiers:
  cpu:
    image_size: 16
    stride: 2
    cells_per_stage: 1
    augment: false
    batch_size: 32
    learning_rate: 0.1
    epochs: 10
    epoch_images: 1920
    methods: &short-methods
      # benchmarks/scripts/tune_one_shot.py chose these options, by validation accuracy on other seeds.
      - {name: darts1, alpha_rate: 0.003}
      - darts2
      - milenas
      - {name: gdas, alpha_rate: 0.001}
      - {name: zo-darts, alpha_rate: 0.003}
      - {name: zo-darts+, alpha_rate: 0.003}
      - {name: zo-darts-steady, round_steps: 10}
      - {name: beta-darts, alpha_rate: 0.003, strength: 0.5}
      - {name: darts-pt, alpha: uniform, criterion: loss}
      # The number of restarts was chosen apart from the others' options (docs/search.md).
      - {name: beta-darts, alpha_rate: 0.003, strength: 0.5, restarts: 5}
      # This row has the reference protocol's depth and rate for α, at which DARTS is known to collapse.
      - {name: darts1, cells_per_stage: 5}
      - zero-cost
      - {name: zero-cost, cells: all}
      - random-search
      - {name: local-search, start: 5}
      - {name: evolution, population: 5, tournament: 10}
      - {name: bayes-opt, start: 7}
      - {name: successive-halving, short_share: 0.8}
      - bayes-halving
  quick:
    seeds: [1, 2]
    image_size: 8
    stride: 2
    cells_per_stage: 1
    augment: false
    # zo-darts-steady needs 60 steps before it first moves α.
    batch_size: 16
    learning_rate: 0.1
    epochs: 5
    epoch_images: 192
    methods: *short-methods
