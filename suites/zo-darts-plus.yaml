name: zo-darts-plus
kind: search
description: The tables of ZO-DARTS+, with four one-shot methods, ResNet-18 and a random cell on three MedMNIST sets
datasets: [breastmnist, pneumoniamnist, organamnist]
# The keys' defaults are the paper's protocol.
methods: [darts2, milenas, zo-darts, zo-darts+, resnet18]
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
random_cells: 0
tiers:
  cpu:
    skeleton: compact
    batch_size: 16
    search_epoch_images: 640
    # benchmarks/scripts/tune_retraining.py compares retrainings on validation images.
    retrain_epochs: 100
    retrain_batch_size: 32
    epoch_images: 2048
    keep_epoch: accuracy
    val_images: 1000
  quick:
    methods: [darts2, milenas, zo-darts, zo-darts+]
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
