"""Pointing control: one control law for every mount, and the pan-tilt heads that use it."""
