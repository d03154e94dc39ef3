"""Views of results: columns, prose, JSON and YAML."""
