include: organamnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on OCTMNIST, placed among random cells
datasets: [octmnist]
