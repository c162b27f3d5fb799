include: organamnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on PneumoniaMNIST, placed among random cells
datasets: [pneumoniamnist]
