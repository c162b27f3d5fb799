name: my-proxy
# This benchmark is installed with nas-harness, so nothing is downloaded.
benchmarks: [nb201/cifar10-analog]
plugins: [proxy.py]
methods: [mine]
# Pull requests tune the proxy on this sample, so it is kept apart from the one that a paper reports.
development: true
architectures: 30
timed_architectures: 1
