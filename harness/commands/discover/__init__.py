"""LLM-SR (Shojaee et al., ICLR 2025), turned to finding zero-cost proxies."""
