include: organamnist
name: one-path
description: GDAS, with and without the rotation trick, beside first-order DARTS on OrganAMNIST
methods: [darts1, gdas, {name: gdas, gradient: rotation}]
tiers:
  quick: {methods: [gdas]}
  cpu: {seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], random_cells: 60}
