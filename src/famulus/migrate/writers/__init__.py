"""Writing what was `Imported` into a home. Every step can be repeated, and none replaces what the user has there."""
