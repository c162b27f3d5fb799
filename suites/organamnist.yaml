include: pneumoniamnist
description: DARTS, MiLeNAS, ZO-DARTS and ZO-DARTS+ on OrganAMNIST
datasets: [organamnist]
