name: curves
kind: ranking
description: Ranking from the first epochs of training, by TimeMixer++, gp and the last epoch seen
benchmarks: [nb201/cifar10-curves]
labels: [78]
methods:
  - {name: timemixer, epochs: 5}
  - {name: gp, proxies: [], epochs: 5}
  - {name: timemixer, epochs: 12}
  - {name: gp, proxies: [], epochs: 12}
  - {name: timemixer, epochs: 25}
  - {name: gp, proxies: [], epochs: 25}
  - {name: timemixer, epochs: 50}
  - {name: gp, proxies: [], epochs: 50}
  - {name: gp, proxies: []}
tiers:
  quick: {seeds: [0], timed_architectures: 1, methods: [{name: timemixer, epochs: 12}, {name: gp, proxies: [], epochs: 12}]}
  cpu: {}
---
name: curves-metaqnn
kind: ranking
benchmarks: [metaqnn/cifar10]
# The other 300 are the development networks.
architectures: 700
labels: [78]
methods:
  - {name: timemixer, epochs: 2}
  - {name: gp, proxies: [], epochs: 2}
  - {name: timemixer, epochs: 5}
  - {name: gp, proxies: [], epochs: 5}
  - {name: timemixer, epochs: 10}
  - {name: gp, proxies: [], epochs: 10}
tiers:
  quick: {architectures: 200, seeds: [0], timed_architectures: 1, methods: [{name: last-epoch, epochs: 5}]}
  cpu: {}
---
name: curves-organamnist
kind: ranking
benchmarks: [nb201/organamnist]
labels: [78]
methods:
  - {name: timemixer, epochs: 1}
  - {name: gp, proxies: [], epochs: 1}
  - {name: timemixer, epochs: 2}
  - {name: gp, proxies: [], epochs: 2}
  - {name: timemixer, epochs: 4}
  - {name: gp, proxies: [], epochs: 4}
  - {name: gp, proxies: []}
tiers:
  quick: {architectures: 100, seeds: [0], timed_architectures: 1, methods: [{name: last-epoch, epochs: 2}]}
  cpu: {}
