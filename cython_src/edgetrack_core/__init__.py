"""The compiled core. It does not validate arguments: use `edgetrack.Tracker`, which does."""
