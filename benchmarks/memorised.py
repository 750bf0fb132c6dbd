"""The control for `learned`: it goes down the atlas that `learned` also has, and learns nothing of the model.

pex benchmark --search learned,benchmarks/memorised.py:MemorisedList
"""

import itertools

import numpy as np

import pex_gym

_PASSES = 10  # a case that was not confirmed may be at its next try


class MemorisedList(pex_gym.Searcher):
    probes: int = 0  # a case goes to confirmation only if it first fails so many queries
    margin: float = 0.0

    def run(self, search):
        if not search.task.experience:
            raise pex_gym.PexError("there is a list only for the everyday scene, with its usual factors and joints.")
        for batch in itertools.batched([*search.task.experience.atlas] * _PASSES, 4, strict=False):
            latents = np.array(batch)
            new = search.novelty(search.task.describe(search.task.decode(latents))) > search.task.merge_distance
            latents = latents[new]
            for _ in range(self.probes):
                if len(latents):
                    latents = latents[search.evaluate(latents).severity > search.threshold * (1 + self.margin)]
            search.submit(latents)
