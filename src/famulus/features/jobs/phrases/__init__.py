"""Schedules in plain English. Every word must be understood, and a phrase with two readings is refused with both."""
