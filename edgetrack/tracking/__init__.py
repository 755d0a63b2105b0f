"""The library: trackers, the track manager and argument validation. It imports no submodule."""
