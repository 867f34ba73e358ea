"""What memory and skills share: whose words a change rests on, and asking about one that must wait."""
