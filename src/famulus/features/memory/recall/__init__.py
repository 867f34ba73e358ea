"""Recalling earlier conversations. Import the modules directly: none is needed at start."""
