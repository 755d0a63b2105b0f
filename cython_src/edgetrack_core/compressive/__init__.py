"""The compressive trackers (ct, fct, msct, plct and oot) and their components."""
