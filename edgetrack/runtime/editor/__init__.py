"""The keyframe editor for recorded video: the results are a function of the user's edits."""
