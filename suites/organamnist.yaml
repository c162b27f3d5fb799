include: breastmnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on OrganAMNIST, placed among random cells
datasets: [organamnist]
tiers:
  quick: {methods: [darts1, zo-darts+]}
  cpu:
    methods: [darts1, darts2, milenas, zo-darts, zo-darts+, {name: zo-darts+, twin: authors}, zo-darts-steady, zero-cost]
    recipe: fast
    skeleton: compact
    seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
    random_cells: 160
    epochs: 3
    retrain_epochs: 3
    val_images: 1000
    test_images: 4000
