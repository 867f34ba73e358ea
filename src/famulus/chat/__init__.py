"""What the gateway and the features know of chats: who gets in, session keys, targets and status."""
