# What belongs to no one target: the weights and the scratch buffers. The targets that one thread
# tracks share a workspace.

cimport cython

from ..base.memory cimport Memory
from ..imaging.alignment cimport Aligner
from ..nn.siamese_network cimport SiameseNetwork
from .correlation_filter cimport Spectrum
from .features cimport FeatureExtractor
from .hyperparameters cimport Hyperparameters
from .presence_classifier cimport CLASSIFIER_SIZE
from .proposal_generator cimport ProposalGenerator

cdef enum:
    LOCATOR_STRIDE = 8  # patch pixels: a cell covers 2 by 2 of the correlation filter's


@cython.final
cdef class Workspace:
    cdef readonly Memory memory
    cdef FeatureExtractor features
    cdef Spectrum spectrum
    cdef Aligner aligner
    cdef SiameseNetwork locator
    cdef ProposalGenerator proposal_generator
    cdef bint has_refiner  # a weights file need not list one
    cdef FeatureExtractor refiner_features
    cdef SiameseNetwork refiner
    cdef Hyperparameters parameters
    cdef float classifier_weights[<int>CLASSIFIER_SIZE]
