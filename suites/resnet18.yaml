name: resnet18
kind: search
description: ResNet-18 under the fast recipe, as a check of the recipe against published accuracies
datasets: [organamnist]
methods: [resnet18]
recipe: fast
skeleton: compact
retrain_epochs: 100
tiers:
  quick: {seeds: [1], random_cells: 0, retrain_epochs: 1, train_images: 256, val_images: 100, test_images: 200}
  cpu: {seeds: [1], random_cells: 40, retrain_epochs: 20, epoch_images: 1536, val_images: 600, test_images: 4000}
---
name: resnet18-small-sets
kind: search
datasets: [pneumoniamnist, breastmnist, retinamnist]
methods: [resnet18]
recipe: fast
skeleton: compact
retrain_epochs: 100
random_cells: 0
tiers:
  quick: {datasets: [breastmnist], seeds: [1], retrain_epochs: 1, train_images: 256}
  cpu: {seeds: [1], retrain_epochs: 10, epoch_images: 960}
