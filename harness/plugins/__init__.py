"""Plug-ins: users' proxies, rankers, spaces, rules and optimizers, written as decorated functions."""
