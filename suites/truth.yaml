name: truth
kind: truth
description: Trains random NAS-Bench-201 cells on medical images. Its cpu tier is the benchmark nb201/organamnist
datasets: [organamnist]
architectures: 1000
retrain_epochs: 60
tiers:
  quick: {architectures: 10, retrain_epochs: 1, train_images: 512, val_images: 200, test_images: 500}
  cpu: {architectures: 1000, longer: 40, retrain_epochs: 4, epoch_images: 1536, val_images: 600, test_images: 4000}
---
name: small-sets
kind: truth
datasets: [pneumoniamnist, breastmnist, retinamnist]
architectures: 200
retrain_epochs: 60
tiers:
  quick: {datasets: [retinamnist], architectures: 10, retrain_epochs: 1, train_images: 512}
  cpu: {architectures: 30, retrain_epochs: 5, epoch_images: 960}
