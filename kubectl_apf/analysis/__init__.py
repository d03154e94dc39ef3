"""Questions about a configuration and its traffic: pure, with frozen results."""
