"""Seeing and changing the settings."""
