"""Putting Famulus together: the registry, plugins, logs and `Agent`."""
