"""`compare`: what changed between two reports, and between two of asv's runs."""
