name: truth
kind: truth
description: Trains random NAS-Bench-201 cells on medical images. Its cpu tier is the benchmark nb201/organamnist
datasets: [organamnist]
architectures: 1000
retrain_epochs: 60
keep_epoch: average
shift_and_mix: true
tiers:
  quick: {architectures: 10, retrain_epochs: 1, train_images: 512, val_images: 200, test_images: 500}
  cpu: {architectures: 300, retrain_epochs: 8, epoch_images: 8192, val_images: 2000}
---
name: small-sets
kind: truth
datasets: [pneumoniamnist, breastmnist, retinamnist]
architectures: 200
retrain_epochs: 60
tiers:
  quick: {datasets: [retinamnist], architectures: 10, retrain_epochs: 1, train_images: 512}
  cpu: {architectures: 30, retrain_epochs: 5, epoch_images: 960}
