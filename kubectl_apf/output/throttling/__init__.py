"""The views of `top` and `check`."""
