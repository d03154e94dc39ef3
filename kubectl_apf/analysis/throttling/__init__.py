"""From scrapes of a running cluster to rates, clients, a verdict and advice."""
