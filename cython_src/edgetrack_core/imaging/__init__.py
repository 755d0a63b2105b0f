"""Patch sampling, integral images, gradients, colour and the FFT."""
