"""Results, status and commands through an MQTT broker."""
