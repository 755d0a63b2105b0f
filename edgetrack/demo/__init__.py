"""A built-in scene with known ground truth, and its run through the real pipeline."""
