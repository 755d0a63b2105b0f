"""The options of `edgetrack run`, one module for each feature area.

An option is one field: its name is the config key and the flag, its type holds the limits, and its
`Option` annotation holds the help. The classes form one inheritance chain, so each can validate its
fields against those before it: output, source, tracking, preview, drone, pan-tilt, and `Config`.
"""
