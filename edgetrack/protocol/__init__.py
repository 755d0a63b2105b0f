"""Message, command and log formats, independent of the transport."""
