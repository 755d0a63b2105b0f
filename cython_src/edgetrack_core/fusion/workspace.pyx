"""The weights and buffers that fusion's targets share."""

cimport cython

from ..nn.network cimport Network


@cython.final
cdef class Workspace:
    def __init__(self, Network locator not None, Network refiner, parameters, classifier_weights):
        """`refiner` may be None. `parameters` maps each field of `Hyperparameters` to a number.

        Raises TypeError, ValueError or IndexError if the arguments do not fit.
        """
        if locator.stride != LOCATOR_STRIDE:
            raise ValueError(f"the locator's stride is {locator.stride}, not {LOCATOR_STRIDE}")
        self.parameters, self.classifier_weights = parameters, classifier_weights
        self.memory, self.has_refiner = Memory(), refiner is not None
        self.features, self.spectrum = FeatureExtractor(self.memory), Spectrum(self.memory)
        self.aligner = Aligner(self.memory)
        self.locator = SiameseNetwork(self.memory, locator)
        self.proposal_generator = ProposalGenerator(self.memory, self.features)
        if self.has_refiner:
            self.refiner_features = FeatureExtractor(self.memory)
            self.refiner = SiameseNetwork(self.memory, refiner)
        self.memory.commit()
        self.spectrum.init_window()
        self.locator.connect_layers()
        if self.has_refiner:
            self.refiner.connect_layers()

    @property
    def memory_bytes(self):
        refiner_bytes = self.refiner.network.memory.size if self.has_refiner else 0
        return self.memory.size + self.locator.network.memory.size + refiner_bytes
