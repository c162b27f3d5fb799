include: organamnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on OrganSMNIST, placed among random cells
datasets: [organsmnist]
