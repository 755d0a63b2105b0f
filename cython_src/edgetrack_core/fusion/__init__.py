"""The default tracker: a correlation filter, a Siamese network and re-detection."""
