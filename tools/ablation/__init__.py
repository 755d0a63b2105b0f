"""What each of fusion's mechanisms is worth, and how far its state and confidence hold."""
