"""The int8 Siamese network: convolution kernels, layers and the weight layout."""
