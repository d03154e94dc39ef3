"""What the API server does, as pure functions."""
