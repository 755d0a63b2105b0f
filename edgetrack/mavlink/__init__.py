"""A MAVLink camera that tracks, points a gimbal and reports a landing target."""
