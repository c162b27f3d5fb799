"""This package evolves formulas for zero-cost proxies, following LLM-SR (Shojaee et al., ICLR 2025).

A proposer, which is a language model or random mutation, writes new formulas from two examples. A fitter
tunes each formula's constants and measures its Kendall τ. Good formulas become the next examples.
"""
