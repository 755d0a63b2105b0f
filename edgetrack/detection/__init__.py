"""Sources of boxes: the motion detector, the user's detector and the point prompt."""
