"""Changes to a configuration as plans, and the guards that judge them. Nothing here writes."""
