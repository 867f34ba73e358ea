"""Ready-made automations, each of which becomes an ordinary job."""
