# Each image set is a part of its own, because each has its own retraining at the tier cpu.
# benchmarks/scripts/tune_retraining.py compares retrainings on validation images (docs/papers.md).
# The keys' defaults are the paper's protocol. The paper has no random-sign controls, so only the cheapest
# image set trains them.
name: zo-darts-plus
kind: search
description: The tables of ZO-DARTS+, with four one-shot methods, ResNet-18 and a random cell on three MedMNIST sets
datasets: [breastmnist]
methods: [darts2, milenas, zo-darts, zo-darts+]
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
random_cells: 0
tiers:
  cpu:
    skeleton: compact
    batch_size: 16
    search_epoch_images: 640
    retrain_epochs: 200
    retrain_batch_size: 32
    keep_epoch: accuracy
  quick:
    seeds: [1]
    controls: false
    recipe: fast
    skeleton: compact
    epochs: 5
    batch_size: 8
    search_epoch_images: 64
    retrain_epochs: 3
    epoch_images: 512
    val_images: 200
    test_images: 1000
---
name: zo-darts-plus-pneumoniamnist
kind: search
datasets: [pneumoniamnist]
methods: [darts2, milenas, zo-darts, zo-darts+]
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
random_cells: 0
controls: false
tiers:
  cpu:
    skeleton: compact
    batch_size: 16
    search_epoch_images: 640
    retrain_epochs: 25
    retrain_batch_size: 32
    keep_epoch: accuracy
  quick:
    seeds: [1]
    recipe: fast
    skeleton: compact
    epochs: 5
    batch_size: 8
    search_epoch_images: 64
    retrain_epochs: 3
    epoch_images: 512
    val_images: 200
    test_images: 1000
---
name: zo-darts-plus-organamnist
kind: search
datasets: [organamnist]
methods: [darts2, milenas, zo-darts, zo-darts+]
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
random_cells: 0
controls: false
tiers:
  cpu:
    skeleton: compact
    batch_size: 16
    search_epoch_images: 640
    retrain_epochs: 8
    retrain_batch_size: 32
    keep_epoch: accuracy
  quick:
    seeds: [1]
    recipe: fast
    skeleton: compact
    epochs: 5
    batch_size: 8
    search_epoch_images: 64
    retrain_epochs: 3
    epoch_images: 512
    val_images: 200
    test_images: 1000
---
# ResNet-18 costs far more to train than a cell, so it has fewer seeds and a shorter training at cpu.
name: zo-darts-plus-resnet18
kind: search
datasets: [breastmnist, pneumoniamnist, organamnist]
methods: [resnet18]
seeds: [1, 2, 3]
random_cells: 0
tiers:
  cpu: {seeds: [1, 2], recipe: fast, skeleton: compact, retrain_epochs: 50, keep_epoch: accuracy}
  quick:
    datasets: [breastmnist]
    seeds: [1]
    recipe: fast
    skeleton: compact
    retrain_epochs: 3
    epoch_images: 512
    val_images: 200
    test_images: 1000
