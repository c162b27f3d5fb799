name: discovered
kind: ranking
description: Formulas that `discover` found, on architectures and spaces that it never saw
# Each is from `discover nb201/cifar10` under seed 0, with as many proposals as its title says.
# The first had --model HuggingFaceTB/SmolLM2-135M-Instruct, and the second is its control.
benchmarks: [nb201/cifar10]
architectures: all
# They were fitted on these 300 cells, so neither those nor their equivalents may judge them.
exclude: discovered-fitted.txt
methods:
  - name: formula
    title: smollm2-100
    text: sum(1.0 * log(sum(params) + log(depth)) + 1.0 * log(sum(snip)) + 1.0 * log(sum(synflow)) + 1.0 * log(1.0 * log(sum(params))) + 1.0 * log(sum(snip)) + 1.0 * log(sum(synflow)) + 1.0 * log(sum(synflow)))
  - name: formula
    title: mutation-100
    text: sum(2.3 * log(sum(params)) + 1.13 * -0.776 - 0.0366 * log(synflow) + 0.865 * log(l2_norm * grad_norm)) - 0.175 * max(exp(l2_norm))
  - name: formula
    title: mutation-400
    text: log(sum(2.43 * log(abs(sum(params))) + 2.03 * log(snip) + 0.339 * -1.64) - 0.0144 + 0.1 * min(abs(plain)) - 30.3 * log(min(sqrt(grad_norm * l2_norm)))) - 0.281 * log(max(tanh(fisher / flops))) - 0.29 * log(mean(log(synflow_bn))) + 0.000181 * sum(sqrt(params))
  - meco
tiers:
  quick: {architectures: 250, timed_architectures: 1}
  cpu: {architectures: 2000}
---
name: discovered-elsewhere
kind: ranking
benchmarks: [nb101/cifar10, macro/cifar10]
architectures: 5000
methods:
  - name: formula
    title: smollm2-100
    text: sum(1.0 * log(sum(params) + log(depth)) + 1.0 * log(sum(snip)) + 1.0 * log(sum(synflow)) + 1.0 * log(1.0 * log(sum(params))) + 1.0 * log(sum(snip)) + 1.0 * log(sum(synflow)) + 1.0 * log(sum(synflow)))
  - name: formula
    title: mutation-100
    text: sum(2.3 * log(sum(params)) + 1.13 * -0.776 - 0.0366 * log(synflow) + 0.865 * log(l2_norm * grad_norm)) - 0.175 * max(exp(l2_norm))
  - name: formula
    title: mutation-400
    text: log(sum(2.43 * log(abs(sum(params))) + 2.03 * log(snip) + 0.339 * -1.64) - 0.0144 + 0.1 * min(abs(plain)) - 30.3 * log(min(sqrt(grad_norm * l2_norm)))) - 0.281 * log(max(tanh(fisher / flops))) - 0.29 * log(mean(log(synflow_bn))) + 0.000181 * sum(sqrt(params))
  - meco
tiers:
  quick: {benchmarks: [macro/cifar10], architectures: 30, timed_architectures: 1, methods: [meco]}
  cpu: {architectures: 300, timed_architectures: 2}
