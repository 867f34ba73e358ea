"""What the owner does about people: letting them in and out, sharing with them, and their data."""
