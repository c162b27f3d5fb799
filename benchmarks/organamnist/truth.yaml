name: truth
kind: truth
description: Trains random NAS-Bench-201 cells on medical images. Its cpu tier is the benchmark nb201/organamnist
datasets: [organamnist]
architectures: 300
retrain_epochs: 8
epoch_images: 8192
val_images: 2000
keep_epoch: average
shift_and_mix: true
tiers:
  cpu: {}
