"""Selection suites: how good an architecture each method finds, for how many trainings."""
