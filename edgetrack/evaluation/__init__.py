"""Scores trackers on annotated video."""
