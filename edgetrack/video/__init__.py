"""Video output: scaling, overlays, encoding, recording and streaming."""
