"""Drivers for pan-tilt heads. They run in a child process, which stops the head if we die."""
