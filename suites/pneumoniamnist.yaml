include: breastmnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on PneumoniaMNIST
datasets: [pneumoniamnist]
tiers:
  quick:
    methods: [darts1, darts2, milenas, zo-darts, zo-darts+]
  cpu:
    methods: [darts1, darts2, milenas, zo-darts, zo-darts+, {name: zo-darts+, skip_zeros: true}, zero-cost, resnet18]
    epochs: 10
    batch_size: 16
    retrain_epochs: 10
    retrain_batch_size: 32
    train_images: 800
    val_images: 200
    test_images: 2000
