"""Driving Chromium, for pages that need JavaScript, a login or a click."""
