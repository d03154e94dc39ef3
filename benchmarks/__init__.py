"""Whole-process timings beside the tools that a user would run instead."""
