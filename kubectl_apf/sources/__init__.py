"""Every outside read and write."""
