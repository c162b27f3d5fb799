"""A ranking suite measures how well proxies and rankers order architectures by their trained accuracy."""
