name: breastmnist
kind: search
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on BreastMNIST
datasets: [breastmnist]
methods:
  - darts1
  - darts2
  - milenas
  - zo-darts
  - zo-darts+
  - {name: zo-darts+, skip_zeros: true}
  - {name: zo-darts+, stop: 1}
  - {name: zo-darts+, twin: authors}
  - zo-darts-steady
  - zero-cost
  - resnet18
epochs: 50
retrain_epochs: 300
seeds: [1, 2, 3]
random_cells: 99
tiers:
  quick:
    methods: [darts1, darts2, milenas, zo-darts, zo-darts+, zero-cost]
    recipe: fast
    skeleton: compact
    seeds: [1]
    random_cells: 10
    epochs: 5
    batch_size: 8
    retrain_epochs: 5
    retrain_batch_size: 16
    train_images: 78
    val_images: 50
    test_images: 200
  # The paper's whole search, for its claims on time. Its retraining is cut too short to compare accuracies.
  cpu:
    methods: [darts1, darts2, milenas, zo-darts, zo-darts+, zero-cost, resnet18]
    retrain_epochs: 30
    random_cells: 0
