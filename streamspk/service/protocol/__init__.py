"""What the daemon and its clients share: messages, addresses and keys."""
