"""The headless runner: source, tracker, message, links, with commands taken between frames."""
